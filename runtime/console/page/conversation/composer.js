// Where a task is written, with its model, its check and how much it may do unasked.

import { action } from "../shared/dialogs.js";
import { h, select } from "../shared/dom.js";
import { baseName } from "../shared/format.js";
import { icon } from "../shared/icons.js";

const MODES = [
  ["ask", "Ask as the rules say"],
  ["plan", "Plan first"],
  ["yes", "Approve in the sandbox"],
];
const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** Without `folders` it goes on with a conversation. What is typed is kept under `name` until it has been sent. */
export function composer({ name, placeholder, choices, folders, send, stop }) {
  const kept = `inhouse.draft.${name}`;
  const task = h("textarea", { rows: 1, placeholder, "aria-label": "Task", "aria-keyshortcuts": "i", maxlength: 200_000, oninput: typed, onkeydown });
  const check = h("input", { placeholder: "Check, such as make test", "aria-label": "Check", autocapitalize: "off", spellcheck: "false" });
  const label = (path) => (folders.filter((other) => baseName(other) === baseName(path)).length > 1 ? path : baseName(path));
  const folder = folders && select({ "aria-label": "Folder" }, folders.map((path) => [path, label(path)]), localStorage.getItem("inhouse.folder"));
  const model = select({ "aria-label": "Model" }, choices.models.map((each) => [each, each]));
  const mode = select({ "aria-label": "Mode" }, MODES, choices.plan ? "plan" : "ask");
  const go = h("button.primary.round", { "aria-label": "Send", title: "Send" }, icon("send"));
  const halt = h("button.round.halt", { type: "button", hidden: true, "aria-label": "Stop", title: "Stop", "aria-keyshortcuts": "Control+.", onclick: action(stop) }, icon("stop"));

  const onsubmit = action(async () => {
    if (go.hidden || !task.value.trim()) return;
    const settings = { folder: folder?.value, model: model.value, plan: mode.value === "plan", yes: mode.value === "yes" };
    await send({ task: task.value, check: check.value.trim() || null, ...settings });
    if (folder) localStorage.setItem("inhouse.folder", folder.value);
    write("");
  });
  const chip = (drawing, control, style = "") => control && h(`label.chip.${style}`, icon(drawing), control);
  const options = h("div.options", chip("folder", folder), chip("models", model), chip("shield", mode), chip("check", check, "wide"));
  const element = h("form.composer", { onsubmit }, task, h("div.row", options, go, halt));

  function typed() {
    sessionStorage.setItem(kept, task.value);
    go.disabled = !task.value.trim();
    task.style.height = "auto";
    if (task.scrollHeight) task.style.height = `${task.scrollHeight}px`;
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch()) return;
    event.preventDefault();
    element.requestSubmit();
  }

  function write(text) {
    task.value = text;
    typed();
  }

  write(sessionStorage.getItem(kept) ?? "");
  requestAnimationFrame(typed);
  return {
    element,
    focus() {
      if (!isTouch()) task.focus();
    },
    /** Puts back a task that never began, unless another is being written. */
    restore(text) {
      if (!task.value) write(text);
    },
    setBusy(isBusy) {
      go.hidden = isBusy;
      halt.hidden = !isBusy;
    },
    adopt(settings) {
      if (choices.models.includes(settings.model)) model.value = settings.model;
      if (settings.yes) mode.value = "yes";
      check.value = settings.check ?? "";
    },
  };
}
