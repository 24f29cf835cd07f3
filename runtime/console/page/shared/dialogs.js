// Questions that the page itself asks, and word of how an action went.

import { add, h } from "./dom.js";

/** Resolves to the value of the chosen [value, label, style], or to "" if the dialog is dismissed. */
export function choose(title, body, choices = []) {
  const button = ([value, label, style = ""]) => h(`button.${style}`, { value }, label);
  const buttons = [["", choices.length ? "Cancel" : "Close"], ...choices].map(button);
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), body, h("form.actions", { method: "dialog" }, buttons));
  add(document.body, dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue))).finally(() => dialog.remove());
}

export function toast(text, isFailure = false) {
  document.querySelector(".toast")?.remove();
  const note = h(`div.toast.${isFailure ? "bad" : ""}`, { role: isFailure ? "alert" : "status", onclick: () => note.remove() }, text);
  add(document.body, note);
  setTimeout(() => note.remove(), isFailure ? 12_000 : 4000);
}

/** Makes a handler for a button or a form. It runs one at a time, and a failure is shown. */
export function action(work) {
  return async (event) => {
    const control = event.currentTarget;
    event.preventDefault();
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      toast(error.message, true);
    } finally {
      control.ariaBusy = null;
    }
  };
}
