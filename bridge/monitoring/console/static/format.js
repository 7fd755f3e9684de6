const UNKNOWN = "–";
const figures = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const count = (value) => (value == null ? UNKNOWN : figures.format(value < 100 ? value : Math.round(value)));

function inUnits(value, units) {
  if (value == null) return UNKNOWN;
  const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${count(value / size)} ${name}`;
}

export const bytes = (value) => inUnits(value, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"], [1e12, "TB"]]);
export const duration = (seconds) => inUnits(seconds, [[1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const clock = (seconds) =>
  new Date(seconds * 1000).toLocaleTimeString(undefined, { hour: "2-digit", minute: "2-digit", hour12: false });

const TONES = { streaming: "good", standby: "muted", starting: "muted", snapshot: "warning", incomplete: "warning" };
export const tone = (state) => TONES[state] ?? "failed";
