// Going back to before a turn, and going on in a copy. Where the conversation goes back, the page moves to a fork.

import { post } from "../shared/api.js";
import { keepDraft } from "./composer.js";
import { choose, toast } from "../shared/dialogs.js";
import { h, select } from "../shared/dom.js";
import { firstLine } from "../shared/format.js";
import { pastConflicts } from "./undo.js";

const PARTS = [
  ["", "Files and conversation", "This turn and the later ones are undone, and your message is ready to edit."],
  ["conversation", "Only the conversation", "The files stay as they are."],
  ["files", "Only the files", "The conversation stays, and the model is told what was undone."],
];

/** Asks how far to go back and with what, and returns that as it is typed after /rewind. It is "" if the user cancels. */
export async function askRewind(tasks, number = tasks.length) {
  const turn = select({ "aria-label": "Turn" }, tasks.map((task, at) => [`${at + 1}`, `${at + 1}. ${firstLine(task)}`]), `${number}`);
  const option = ([value, label, effect]) => h("label.option", h("input", { type: "radio", name: "part", value, checked: !value }), h("span", label, h("small.muted", effect)));
  const parts = h("div.parts", { role: "radiogroup", "aria-label": "What goes back" }, PARTS.map(option));
  const comfort = h("p.muted.small", "Your own edits are kept, and the present conversation stays in the list.");
  const isAgreed = await choose("Rewind to before this turn?", [turn, parts, comfort], [["yes", "Rewind", "primary"]]);
  return isAgreed && `${turn.value} ${parts.querySelector(":checked").value}`;
}

/** Both take the conversation's name and its composer's options, which the fork keeps. */
export async function rewind(name, options, words) {
  const done = await pastConflicts((how) => post(`conversations/${name}/rewind`, { words: how === "stop" ? words : `${words} ${how}` }));
  if (done?.fork) goTo(done.fork, options, done.task);
}

export async function fork(name, options) {
  goTo((await post(`conversations/${name}/fork`)).fork, options, "");
  toast("This is a copy of the conversation, in the same folder.");
}

function goTo(name, options, task) {
  keepDraft(name, task, options);
  location.hash = `#/c/${name}`;
}
