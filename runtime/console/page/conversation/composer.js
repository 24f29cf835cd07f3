// Where a task is written, with its model, its check and how much it may do unasked.

import { runCommand, showCommands, showContext } from "./commands.js";
import { action, choose, toast } from "../shared/dialogs.js";
import { h, redrawing, select } from "../shared/dom.js";
import { folderSelect } from "../shared/folders.js";
import { icon } from "../shared/icons.js";
import { markedDigests, thumbnails, upload } from "./images.js";

const MODES = [
  ["ask", "Ask as the rules say"],
  ["plan", "Plan first"],
  ["yes", "Approve in the sandbox"],
];
const TOAST_LINES = 2;
const isTouch = () => matchMedia("(pointer: coarse)").matches;

const draftKey = (name) => `inhouse.draft.${name}`;
const forkKey = (name) => `inhouse.fork.${name}`;

/** Prepares the composer of a fork, which has no turn of its own to take its options from. */
export function keepDraft(name, task, options) {
  sessionStorage.setItem(draftKey(name), task);
  sessionStorage.setItem(forkKey(name), JSON.stringify(options));
}

/** Without `folders` it goes on with a conversation. What is typed is kept under `name` until it has been sent. */
export function composer({ name, placeholder, choices, folders, send, stop, actions }) {
  const task = h("textarea", { rows: 1, placeholder, "aria-label": "Task", "aria-keyshortcuts": "i", maxlength: 200_000, oninput: typed, onkeydown, onpaste });
  const check = h("input", { placeholder: "Check, such as make test", "aria-label": "Check", autocapitalize: "off", spellcheck: "false" });
  const folder = folders && folderSelect(folders, recall);
  const model = select({ "aria-label": "Model" }, choices.models.map((each) => [each, each]));
  const mode = select({ "aria-label": "Mode" }, MODES);
  const effort = select({ "aria-label": "Thinking", title: "How long the model may think" }, choices.efforts.map((each) => [each, each]));
  const go = h("button.primary.round", { "aria-label": "Send", title: "Send" }, icon("send"));
  const halt = h("button.round.halt", { type: "button", hidden: true, "aria-label": "Stop", title: "Stop", "aria-keyshortcuts": "Control+.", onclick: action(stop) }, icon("stop"));
  const picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const pick = h("button.quiet.round", { type: "button", "aria-label": "Attach an image", title: "Attach an image, or paste or drop one", onclick: () => picker.click() }, icon("image"));
  const attached = h("div");
  const showAttached = redrawing(attached, thumbnails);
  let attaching = Promise.resolve();

  const onsubmit = action(async () => {
    await attaching;
    const line = task.value;
    if (!line.trim()) return;
    const text = await runCommand(line, { mode, check, model, effort, actions });
    remember();
    if (!text) return clear(line);
    const settings = { folder: folder?.value, model: model.value, think: effort.value, plan: mode.value === "plan", yes: mode.value === "yes" };
    const { id, said, commands, context, notes } = await send({ task: text, check: check.value.trim() || null, ...settings });
    if (id && said) sessionStorage.setItem(forkKey(id), JSON.stringify(chosen())); // As in a fork, no turn has the options yet.
    if (said?.split("\n").length > TOAST_LINES) choose(text, h("pre.said", said));
    else if (said) toast(said);
    if (commands) showCommands(commands);
    if (context) showContext(context, notes);
    clear(line);
  });
  const chip = (drawing, control, style = "") => control && h(`label.chip.${style}`, icon(drawing), control);
  const options = h("div.options", chip("folder", folder), chip("models", model), chip("shield", mode), chip("think", effort), chip("check", check, "wide"));
  const element = h("form.composer", { onsubmit, ondragover, ondrop }, attached, task, h("div.row", options, picker, pick, halt, go));

  function adopt(settings) {
    model.value = choices.models.includes(settings.model) ? settings.model : choices.models[0];
    mode.value = settings.mode ?? (choices.plan ? "plan" : "ask");
    effort.value = settings.effort ?? choices.think;
    check.value = settings.check ?? "";
  }

  const chosen = () => ({ model: model.value, mode: mode.value, effort: effort.value, check: check.value });

  /** Keeps the options of a new task for its folder. A conversation's are those of its last turn. */
  function remember() {
    if (folder) localStorage.setItem(`inhouse.options.${folder.value}`, JSON.stringify(chosen()));
  }

  function recall() {
    adopt(JSON.parse((folder ? localStorage.getItem(`inhouse.options.${folder.value}`) : sessionStorage.getItem(forkKey(name))) ?? "{}"));
  }

  function typed() {
    sessionStorage.setItem(draftKey(name), task.value);
    showAttached(markedDigests(task.value));
    go.disabled = !task.value.trim();
    task.style.height = "auto";
    if (task.scrollHeight) task.style.height = `${task.scrollHeight}px`;
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch()) return;
    event.preventDefault();
    element.requestSubmit();
  }

  /** Uploads files one after another, and puts the mark of each at the cursor. */
  function attach(files) {
    for (const file of files) {
      attaching = attaching
        .then(() => upload(file))
        .then((mark) => {
          task.setRangeText(`${mark} `, task.selectionEnd, task.selectionEnd, "end");
          typed();
        })
        .catch((error) => toast(error.message, true));
    }
    picker.value = "";
  }

  /** Cells that are copied from a spreadsheet come both as text and as a picture, and the text is what is meant. */
  function onpaste(event) {
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach(files);
  }

  function ondragover(event) {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  }

  function ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach(event.dataTransfer.files);
  }

  function write(text) {
    task.value = text;
    typed();
  }

  /** Removes a line that has been dealt with, and keeps what was typed after it meanwhile. */
  function clear(line) {
    if (task.value.startsWith(line)) write(task.value.slice(line.length));
  }

  for (const field of [model, mode, effort, check]) field.addEventListener("input", remember);
  recall();
  write(sessionStorage.getItem(draftKey(name)) ?? "");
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
    /** Puts a message that has been taken back in front of what is being written. */
    prepend(text) {
      write([text, task.value].filter(Boolean).join("\n"));
    },
    setBusy(isBusy, hasQueued) {
      task.placeholder = isBusy ? "Steer: the model gets it at its next step" : placeholder;
      halt.hidden = !isBusy;
      halt.title = hasQueued ? "Stop, and send what is queued now" : "Stop";
    },
    chosen,
    adopt,
  };
}
