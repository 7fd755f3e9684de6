import { showCharts } from "./charts.js";
import { ask, byId, note, show } from "./dom.js";
import { moment, tone } from "./format.js";
import { showLake } from "./lake.js";
import { showPipeline } from "./pipeline.js";
import { showFindings, showProblems } from "./problems.js";
import { showTables } from "./tables.js";

const STANDBY = "This instance stands by, and knows nothing of the stream. Open the leader’s console, or run `walbridge console`.";
const last = { status: null, history: null, lake: null };

// A page that nobody can see asks for nothing.
function every(seconds, refresh) {
  let [timer, isBusy] = [0, false];
  async function turn() {
    clearTimeout(timer);
    if (isBusy || document.hidden) return;
    isBusy = true;
    await refresh().catch(() => {});
    isBusy = false;
    timer = setTimeout(turn, seconds * 1000);
  }
  document.addEventListener("visibilitychange", turn);
  turn();
}

function showPhase(phase, notice) {
  show(byId("phase"), phase);
  byId("phase").className = `badge ${tone(phase)}`;
  show(byId("notice"), notice);
  byId("notice").hidden = !notice;
  document.querySelector("main").classList.toggle("stale", phase === "disconnected");
  document.title = `${last.status?.name ?? "walbridge"}: ${phase}`;
}

function showFigures() {
  if (!last.status) return;
  const ofTheLake = last.lake?.problems ?? [];
  const { problems, problem_count } = last.status;
  showProblems({ ...last.status, problems: [...problems, ...ofTheLake], problem_count: problem_count + ofTheLake.length });
  showPipeline(last.status, last.lake);
  if (last.history) showCharts(last.history, last.status.now);
}

async function refreshStatus() {
  try {
    last.status = await ask("status");
  } catch {
    const age = last.status ? `What you see is from ${moment(last.status.now)}.` : "";
    showPhase("disconnected", `No answer from walbridge. ${age} Trying again…`);
    return;
  }
  show(byId("name"), last.status.name);
  show(byId("version"), `walbridge ${last.status.version}`);
  showPhase(last.status.phase, last.status.phase === "standby" && STANDBY);
  showFigures();
}

async function refreshLake() {
  try {
    last.lake = await ask("lake", 60);
    showLake(last.lake);
  } catch (error) {
    last.lake = null;
    show(byId("lake"), note(`The lake’s state could not be read. ${error.message}`));
  }
  showFigures();
}

function applyTheme() {
  const theme = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
  showFigures();
}

byId("theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  applyTheme();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
byId("examine").addEventListener("click", showFindings);

applyTheme();
every(2.5, refreshStatus);
every(5, async () => (last.history = await ask("history")));
every(5, async () => showTables(await ask("tables")));
every(15, refreshLake);
showFindings();
