// What each turn changed, whole or step by step, and taking it back.

import { get } from "../shared/api.js";
import { action } from "../shared/dialogs.js";
import { patchView } from "../shared/diff.js";
import { fill, h, select } from "../shared/dom.js";
import { firstLine, someOf } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { sections } from "../shared/sections.js";
import { redo, undo } from "./undo.js";

const CAUSES = { check: "the check, ", restore: "a new attempt, ", undo: "an undo, " };

const stepsOf = (turn) => turn.events.filter((event) => event.type === "step_finished" && event.number);

export function changes(signal) {
  const empty = h("div.empty", h("h2", "No file has changed"), h("p", "Each change appears here as it is made."));
  const version = (turn) => stepsOf(turn).length && `${stepsOf(turn).length} ${turn.state}`;
  return sections(empty, version, (turn) => section(turn, signal));
}

function section(turn, signal) {
  const controls = h("div.actions");
  const body = h("div.files");
  let step = "";

  async function refresh() {
    const steps = stepsOf(turn);
    const wanted = step;
    const isUndone = turn.state === "undone" && !step;
    const named = ({ number, kind, edits }) => [`${number}`, `Step ${number}: ${CAUSES[kind] ?? ""}${someOf(edits.map((edit) => edit.path))}`];
    const onchange = async (event) => {
      step = event.target.value;
      await refresh();
      controls.firstChild.focus();
    };
    const onclick = action(() => (isUndone ? redo(turn.session) : undo(turn.session, step)));
    let undoLabel = "Undo";
    if (isUndone) undoLabel = "Redo";
    else if (step) undoLabel = `Undo step ${step}`;
    fill(
      controls,
      select({ "aria-label": "Step", onchange }, [["", "All steps"], ...steps.map(named)], step),
      h("button", { onclick, disabled: turn.state === "running" }, icon("undo"), undoLabel),
    );
    try {
      const query = step ? `?step=${step}` : "";
      const { patch, notes } = await get(`sessions/${turn.session}/diff${query}`, signal);
      if (wanted === step) fill(body, patchView(patch), (isUndone ? ["All of this turn has been undone."] : notes).map((note) => h("p.notice", note)));
    } catch (error) {
      fill(body, h("p.notice.bad", error.message));
    }
  }

  return { element: h("section.part", h("header", h("h2.clipped", firstLine(turn.start.task)), controls), body), refresh };
}
