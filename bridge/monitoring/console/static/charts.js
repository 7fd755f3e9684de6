import { byId, element } from "./dom.js";
import { bytes, clock, count, duration, moment } from "./format.js";

const HOUR = 3600;
const SERIES = [
  { key: "rows_per_second", title: "Rows a second", format: count },
  { key: "lag_seconds", title: "Lag", format: duration },
  { key: "retained_bytes", title: "Retained WAL", format: bytes },
];
let drawn;

// A canvas takes no CSS variables, so the page resolves them.
function colour(name) {
  const probe = byId("charts");
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.style.color = "";
  return resolved;
}

function onWholeMinutes(axis) {
  const minutes = (axis.max - axis.min) / 60;
  const step = 60 * (minutes > 20 ? 15 : minutes > 5 ? 5 : 1);
  axis.ticks = [];
  for (let value = Math.ceil(axis.min / step) * step; value <= axis.max; value += step) axis.ticks.push({ value });
}

function make(series) {
  const [canvas, latest] = [element("canvas"), element("span.big")];
  canvas.setAttribute("role", "img");
  byId("charts").append(
    element("figure.card", element("figcaption", series.title, latest), element("div.plot", canvas)),
  );
  const chart = new Chart(canvas, {
    type: "line",
    data: { datasets: [{ data: [], borderWidth: 1.5, pointRadius: 0, fill: true, spanGaps: 30 }] },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { intersect: false, mode: "index" },
      plugins: {
        legend: { display: false },
        tooltip: {
          displayColors: false,
          callbacks: { title: ([at]) => moment(at.parsed.x), label: (at) => series.format(at.parsed.y) },
        },
      },
      scales: {
        x: { type: "linear", grid: { display: false }, ticks: { callback: clock, maxRotation: 0 }, afterBuildTicks: onWholeMinutes },
        y: { beginAtZero: true, suggestedMax: 1, ticks: { callback: series.format, maxTicksLimit: 4 } },
      },
    },
  });
  return { ...series, chart, canvas, latest };
}

export function showCharts(history, now) {
  drawn ??= SERIES.map(make);
  // A young process has less than an hour to show.
  const minutes = Math.min(HOUR, Math.max(120, now - (history.at[0] ?? now))) / 60;
  for (const { key, title, format, chart, canvas, latest } of drawn) {
    const values = history[key];
    const known = values.filter((value) => value != null);
    latest.textContent = format(values.at(-1));
    canvas.ariaLabel = known.length ? `${title}: at most ${format(Math.max(...known))}` : `${title}: no figures yet`;
    Object.assign(chart.data.datasets[0], {
      data: values.map((y, at) => ({ x: history.at[at], y })),
      borderColor: colour("accent"),
      backgroundColor: colour("accent").replace("rgb(", "rgba(").replace(")", ", 0.12)"),
    });
    const { x, y } = chart.options.scales;
    Object.assign(x, { min: now - minutes * 60, max: now });
    x.ticks.color = y.ticks.color = colour("muted");
    y.grid.color = colour("line");
    chart.update();
  }
}
