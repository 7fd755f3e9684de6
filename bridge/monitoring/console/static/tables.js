import { ask, button, byId, element, note, show } from "./dom.js";
import { count, moment, tone } from "./format.js";
import { problemCard } from "./problems.js";

// Only so many rows are in the page at once, which keeps it quick with thousands of tables.
const PAGE = 50;
const names = new Intl.Collator(undefined, { numeric: true });
const severity = (table) => ["failed", "warning", "good"].indexOf(tone(table.state));
const ORDERS = {
  table: (a, b) => names.compare(a.table, b.table),
  state: (a, b) => severity(a) - severity(b) || names.compare(a.state, b.state),
  rate: (a, b) => a.rows_per_second - b.rows_per_second,
  topics: (a, b) => names.compare(a.topics.join(), b.topics.join()),
};
const view = { tables: null, order: "state", descending: false, limit: PAGE };

function stateOf({ state, snapshot }) {
  const parts = [element(`span.badge.${tone(state)}`, state)];
  if (snapshot) {
    const bar = element("progress");
    bar.max = Math.max(snapshot.rows_done, snapshot.rows_estimated, 1);
    bar.value = snapshot.rows_done;
    bar.ariaLabel = "Snapshot";
    const of = snapshot.rows_estimated ? ` of about ${count(bar.max)}` : "";
    parts.push(bar, element("span.muted", `${count(snapshot.rows_done)}${of} rows`));
  }
  return parts;
}

function cells(table) {
  return [
    element("td", button(table.table, () => open(table.table))),
    element("td", stateOf(table)),
    element("td.figure", count(table.rows_per_second)),
    element("td.wide.muted", table.topics.join(", ")),
  ];
}

function draw() {
  if (!view.tables) return;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const found = view.tables
    .filter(({ text }) => words.every((word) => text.includes(word)))
    .sort((a, b) => (view.descending ? -1 : 1) * ORDERS[view.order](a, b) || ORDERS.table(a, b));
  const listed = found.slice(0, view.limit);
  const body = byId("tables").tBodies[0];
  listed.forEach((table, at) => show(body.rows[at] ?? body.insertRow(), cells(table)));
  while (body.rows.length > listed.length) body.deleteRow(-1);
  for (const heading of document.querySelectorAll("[data-sort]")) {
    const direction = view.descending ? "descending" : "ascending";
    heading.parentElement.setAttribute("aria-sort", heading.dataset.sort === view.order ? direction : "none");
  }
  byId("more").hidden = listed.length === found.length;
  const empty = view.tables.length ? "No table matches." : "No table is known yet.";
  show(byId("shown"), found.length ? `${count(listed.length)} of ${count(found.length)}` : empty);
}

function change({ at, lsn, what, removed, added }) {
  const lines = (texts, sign, style) => texts.map((text) => element(`li.${style}`, element("code", `${sign} ${text}`)));
  return element(
    "div",
    element("p", what, element("span.muted", ` ${moment(at)}, at ${lsn}`)),
    removed.length + added.length > 0 && element("ul.difference", lines(removed, "−", "failed"), lines(added, "+", "good")),
  );
}

async function open(name) {
  const table = view.tables.find((one) => one.table === name);
  const changes = byId("schema-changes");
  show(byId("table-name"), name);
  show(
    byId("table-facts"),
    element("p", stateOf(table)),
    note(table.topics.length ? `Topics: ${table.topics.join(", ")}` : "It has no topic of its own."),
    table.problem && problemCard(table.problem),
  );
  show(changes, note("Loading…"));
  byId("table-dialog").showModal();
  const shown = await ask(`schema-changes?table=${encodeURIComponent(name)}`, 120).then(
    (found) => (found.changes.length ? found.changes.map(change) : note("Kafka holds none.")),
    (error) => note(`They could not be read. ${error.message}`),
  );
  if (byId("table-name").textContent === name) show(changes, shown);
}

export function showTables({ tables }) {
  view.tables = tables.map((one) => ({ ...one, text: [one.table, one.state, ...one.topics].join(" ").toLowerCase() }));
  draw();
}

function redrawAt(target, event, update) {
  target.addEventListener(event, () => {
    Object.assign(view, update());
    draw();
  });
}

redrawAt(byId("search"), "input", () => ({ limit: PAGE }));
redrawAt(byId("more"), "click", () => ({ limit: view.limit + 4 * PAGE }));
for (const heading of document.querySelectorAll("[data-sort]")) {
  const order = heading.dataset.sort;
  redrawAt(heading, "click", () => ({ order, descending: order === view.order ? !view.descending : order === "rate" }));
}
byId("close").addEventListener("click", () => byId("table-dialog").close());
