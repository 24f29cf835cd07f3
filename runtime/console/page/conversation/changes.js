// What the conversation changed, as a whole, by turn or step by step, and taking it back.

import { get } from "../shared/api.js";
import { action } from "../shared/dialogs.js";
import { patchView } from "../shared/diff.js";
import { fill, h, redrawing, select } from "../shared/dom.js";
import { firstLine, someOf } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { sections } from "../shared/sections.js";
import { redo, undo } from "./undo.js";

const CAUSES = { check: "the check, ", restore: "a new attempt, ", undo: "an undo, " };

const stepsOf = (turn) => turn.events.filter((event) => event.type === "step_finished" && event.number);

const version = (turn) => stepsOf(turn).length && `${stepsOf(turn).length} ${turn.state}`;
const files = ({ patch, notes }) => [patchView(patch), notes.map((note) => h("p.notice", note))];

/** The pane shows the whole conversation's changes as one diff if the address ends in "all". */
export function changes(name, signal) {
  const empty = h("div.empty", h("h2", "No file has changed"), h("p", "Each change appears here as it is made."));
  const byTurn = sections(empty, version, (turn) => section(turn, signal));
  const whole = wholeDiff(name, signal);
  const scope = h("nav.tabs", { "aria-label": "Changes of" });
  const link = (part, label, shown) => h("a", { href: `#/c/${name}/changes/${part}`, "data-key": label, "aria-current": part === shown && "page" }, label);
  const drawScope = redrawing(scope, (shown) => [link("", "Each turn", shown), link("all", "Whole conversation", shown)]);
  return {
    element: h("div", h("div.column.wide.scope", scope), byTurn.element, whole.element),
    show(turns, part) {
      const isWhole = part === "all";
      drawScope(isWhole ? "all" : "");
      byTurn.element.hidden = isWhole;
      whole.element.hidden = !isWhole;
      (isWhole ? whole : byTurn).show(turns);
    },
  };
}

function wholeDiff(name, signal) {
  const body = h("div.files");
  let shown = null;
  return {
    element: h("div.column.wide", body),
    async show(turns) {
      const wanted = turns.map(version).join();
      if (wanted === shown) return;
      shown = wanted;
      const drawn = await get(`conversations/${name}/diff`, signal).then(files, (error) => h("p.notice.bad", error.message));
      if (wanted === shown) fill(body, drawn);
    },
  };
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
      if (wanted === step) fill(body, files({ patch, notes: isUndone ? ["All of this turn has been undone."] : notes }));
    } catch (error) {
      fill(body, h("p.notice.bad", error.message));
    }
  }

  return { element: h("section.part", h("header", h("h2.clipped", firstLine(turn.start.task)), controls), body), refresh };
}
