// The keyboard. A control declares its shortcut in aria-keyshortcuts, and the list is made from those on the page.

import { choose } from "./dialogs.js";
import { h } from "./dom.js";

const FIELDS = "input:not([type=checkbox]), textarea, select";
const controls = () => [...document.querySelectorAll("[aria-keyshortcuts]:not([hidden])")];

export const isTyping = () => document.activeElement.matches(FIELDS);

export function onKey(event) {
  if (event.altKey || event.metaKey || event.isComposing || document.querySelector("dialog")) return;
  if (event.key === "Escape" && isTyping()) return document.activeElement.blur();
  if (isTyping() && !event.ctrlKey) return;
  const pressed = (event.ctrlKey ? "Control+" : "") + event.key;
  const control = controls().find((each) => each.getAttribute("aria-keyshortcuts") === pressed);
  if (!control) return;
  event.preventDefault();
  if (control.matches(FIELDS)) control.focus();
  else control.click();
}

export function showKeys() {
  const own = controls().map((each) => [each.getAttribute("aria-keyshortcuts"), each.ariaLabel ?? each.title]);
  const rows = [...own, ["Enter", "Send"], ["Shift+Enter", "New line"], ["Esc", "Leave a field"]];
  const row = ([keys, what]) => [h("dt", h("kbd", keys.replace("Control", "Ctrl"))), h("dd", what)];
  choose("Keys for this page", h("dl.keys", rows.map(row)));
}
