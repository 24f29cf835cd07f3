// Undoing a turn or one of its steps, and redoing a turn, with the questions that come first.

import { post } from "../shared/api.js";
import { choose, toast } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";

const listing = (lines) => h("ul", lines.map((line) => h("li", line)));

export async function undo(session, step) {
  const effect = h("p", "Its files go back to how they were. Your own changes since are kept.");
  if (await choose(`Undo ${step ? `step ${step}` : "this turn"}?`, effect, [["yes", "Undo", "primary"]])) await carryOut(`sessions/${session}/undo`, step);
}

export async function redo(session) {
  if (await choose("Redo this turn?", h("p", "What was undone of it is brought back."), [["yes", "Redo", "primary"]])) await carryOut(`sessions/${session}/redo`);
}

const carryOut = (route, step) => pastConflicts((on_conflict) => post(route, { step: step || null, on_conflict }));

/** Has the server take changes back, with `ask("stop")` first, and reports. Returns its answer, unless the user gives up. */
export async function pastConflicts(ask) {
  let done = await ask("stop");
  if (done.verdict === "stopped") {
    const how = await choose("Some files have changed since", listing(done.lines), [["overwrite", "Overwrite them", "danger"], ["skip", "Leave those files", "primary"]]);
    if (!how) return null;
    done = await ask(how);
  }
  if (["undone", "nothing"].includes(done.verdict) && !done.remarks.length) toast(done.lines.join("\n") || done.summary);
  else choose(done.summary, listing([...done.lines, ...done.remarks]));
  return done;
}
