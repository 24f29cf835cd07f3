// The messages that were sent during a run, and that the model has yet to get.

import { action } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";

/** `messages` are [number, text], and `takeBack` takes the two. */
export function queued(messages, takeBack) {
  const row = ([number, text]) =>
    h("li", h("p", { title: text }, h("span.badge", "Queued"), h("span.message", text)), h("button.quiet", { "data-key": number, onclick: action(() => takeBack(number, text)) }, "Take back"));
  return messages.length > 0 && h("ul.queued", { "aria-label": "Queued for the model's next step" }, messages.map(row));
}
