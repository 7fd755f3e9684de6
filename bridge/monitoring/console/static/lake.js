import { byId, element, note, show } from "./dom.js";
import { count, moment } from "./format.js";

function grid(headings, rows) {
  return element(
    "table",
    element("thead", element("tr", headings.map((text) => element("th", text)))),
    element("tbody", rows.map((cells) => element("tr", cells.map((cell) => element("td", cell))))),
  );
}

const badge = (text, tone) => element(`span.badge.${tone}`, text);

function cuts(mirror) {
  if (!mirror?.cuts.length) return note("No cut is known. `walbridge mirror` makes them.");
  return grid(
    ["Cut", "The database as of", "State"],
    mirror.cuts.map(({ cut, as_of, lsn, complete }) => [
      String(cut),
      as_of ? moment(as_of) : lsn,
      complete ? badge("complete", "good") : badge("partial", "warning"),
    ]),
  );
}

function verdict(verify) {
  if (!verify) return note("None is known. `walbridge verify` compares the lake with PostgreSQL.");
  const { at, equal, tables, others } = verify;
  return [
    element("p", badge(`${count(equal)} of ${count(tables)} equal`, equal === tables ? "good" : "failed"), ` ${moment(at)}`),
    others.length > 0 &&
      grid(
        ["Table", "Verdict", "Rows that differ"],
        others.map(({ table, verdict, differences }) => [table, verdict, count(differences)]),
      ),
  ];
}

export function showLake({ mirror, verify }) {
  show(
    byId("lake"),
    element("div.card", element("h3", "Recent cuts"), cuts(mirror)),
    element("div.card", element("h3", "The last verify"), verdict(verify)),
  );
}
