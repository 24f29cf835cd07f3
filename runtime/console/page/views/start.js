// The view in which a new task begins.

import { get, post } from "../shared/api.js";
import { composer } from "../conversation/composer.js";
import { fill, h } from "../shared/dom.js";
import { header } from "../shared/sidebar.js";

export const noFolders = () =>
  h(
    "div.empty",
    h("h2", "No folder is listed"),
    h("p", "The console works only in folders that the server's owner names:"),
    h("pre.code", "inhouse serve --folder ~/my-project"),
  );

export function start({ signal }) {
  const body = h("div.start");

  async function send(task) {
    const answer = await post("conversations", task);
    if (answer.id) location.hash = `#/c/${answer.id}`;
    return answer;
  }

  function show(choices) {
    if (!choices.folders.length) return fill(body, noFolders());
    const box = composer({ name: "new", placeholder: "Describe a task, ask about the code, or type /help", choices, folders: choices.folders, send });
    const hint = "With a check, the task is done only when that command passes. A run goes on if you close this tab, and its changes can be undone.";
    fill(body, h("h1", "What shall we work on?"), box.element, h("p.muted", hint));
    box.focus();
  }

  get("choices", signal).then(show, (error) => fill(body, h("p.notice.bad", error.message)));
  return { element: [header(), body] };
}
