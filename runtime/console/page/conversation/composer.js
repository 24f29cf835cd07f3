// Where a task is written, with its model, its check and how much it may do unasked.

import { runCommand, showCommands } from "./commands.js";
import { action, choose, toast } from "../shared/dialogs.js";
import { h, select } from "../shared/dom.js";
import { folderSelect } from "../shared/folders.js";
import { icon } from "../shared/icons.js";

const MODES = [
  ["ask", "Ask as the rules say"],
  ["plan", "Plan first"],
  ["yes", "Approve in the sandbox"],
];
const TOAST_LINES = 2;
const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** Without `folders` it goes on with a conversation. What is typed is kept under `name` until it has been sent. */
export function composer({ name, placeholder, choices, folders, send, stop }) {
  const kept = `inhouse.draft.${name}`;
  const task = h("textarea", { rows: 1, placeholder, "aria-label": "Task", "aria-keyshortcuts": "i", maxlength: 200_000, oninput: typed, onkeydown });
  const check = h("input", { placeholder: "Check, such as make test", "aria-label": "Check", autocapitalize: "off", spellcheck: "false" });
  const folder = folders && folderSelect(folders, recall);
  const model = select({ "aria-label": "Model" }, choices.models.map((each) => [each, each]));
  const mode = select({ "aria-label": "Mode" }, MODES);
  const go = h("button.primary.round", { "aria-label": "Send", title: "Send" }, icon("send"));
  const halt = h("button.round.halt", { type: "button", hidden: true, "aria-label": "Stop", title: "Stop", "aria-keyshortcuts": "Control+.", onclick: action(stop) }, icon("stop"));

  const onsubmit = action(async () => {
    if (go.hidden || !task.value.trim()) return;
    const text = runCommand(task.value, { mode, check, model });
    remember();
    if (!text) return write("");
    const settings = { folder: folder?.value, model: model.value, plan: mode.value === "plan", yes: mode.value === "yes" };
    const { said, commands } = await send({ task: text, check: check.value.trim() || null, ...settings });
    if (said?.split("\n").length > TOAST_LINES) choose(text, h("p.note", said));
    else if (said) toast(said);
    if (commands) showCommands(commands);
    write("");
  });
  const chip = (drawing, control, style = "") => control && h(`label.chip.${style}`, icon(drawing), control);
  const options = h("div.options", chip("folder", folder), chip("models", model), chip("shield", mode), chip("check", check, "wide"));
  const element = h("form.composer", { onsubmit }, task, h("div.row", options, go, halt));

  function adopt(settings) {
    model.value = choices.models.includes(settings.model) ? settings.model : choices.models[0];
    mode.value = settings.mode ?? (choices.plan ? "plan" : "ask");
    check.value = settings.check ?? "";
  }

  /** Keeps the options of a new task for its folder. A conversation's are those of its last turn. */
  function remember() {
    if (folder) localStorage.setItem(`inhouse.options.${folder.value}`, JSON.stringify({ model: model.value, mode: mode.value, check: check.value }));
  }

  function recall() {
    adopt(JSON.parse((folder && localStorage.getItem(`inhouse.options.${folder.value}`)) ?? "{}"));
  }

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

  for (const field of [model, mode, check]) field.addEventListener("input", remember);
  recall();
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
    adopt,
  };
}
