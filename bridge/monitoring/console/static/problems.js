import { ask, button, byId, element, prose, show } from "./dom.js";
import { count, moment } from "./format.js";

// A remedy's commands and SQL, which can be pasted as they are. A quoted name is passed over, whatever it holds.
const RUNNABLE = /"[^"]*"|`(walbridge [^`]+)`|\b((?:ALTER|CREATE|DROP|GRANT|REVOKE|SELECT|REINDEX|VACUUM) (?:"[^"]*"|'[^']*'|[^;"'`\n])*;)/g;

function copyable(text) {
  const shown = element("pre", text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(shown);
    // A page served over plain HTTP has no clipboard object.
    const copied = navigator.clipboard
      ? await navigator.clipboard.writeText(text).then(() => true, () => false)
      : document.execCommand("copy");
    copy.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  return element("div.remedy", shown, copy);
}

export function problemCard({ level, title, cause, remedy, at, steps = [] }) {
  const runnable = [...`${cause}\n${remedy}`.matchAll(RUNNABLE)].map(([, command, sql]) => command ?? sql);
  return element(
    `article.card.problem.${level}`,
    element("h3", title, at && element("span.muted", ` ${moment(at)}`)),
    cause && element("p", prose(cause)),
    remedy && element("p", prose(remedy)),
    [...new Set(runnable), steps.join("\n")].filter(Boolean).map(copyable),
  );
}

export function showProblems({ phase, problems, problem_count }) {
  const more = problem_count - problems.length;
  const isKnown = phase === "streaming";
  show(
    byId("problems"),
    problems.map(problemCard),
    more > 0 && element("p", `And ${count(more)} more: sort the tables by state.`),
    !problem_count && (isKnown ? element("p.good", "✓ The bridge reports none.") : element("p.muted", "None is known.")),
  );
}

// Asked for when the page opens and at a click, never by a timer: the checks query PostgreSQL.
export async function showFindings() {
  const summary = byId("doctor");
  summary.textContent = "Running doctor’s checks…";
  try {
    const { at, passed, findings } = await ask("doctor", 300);
    show(byId("findings"), findings.map(problemCard));
    summary.textContent = `Doctor, at ${moment(at)}: ${passed} passed, ${findings.length} to look at. A result stands for five minutes.`;
  } catch (error) {
    summary.textContent = `Doctor’s checks could not be run. ${error.message}`;
  }
}
