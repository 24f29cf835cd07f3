// The slash commands that only work the page's own controls. The server carries out the others.

import { choose } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { count, firstLine } from "../shared/format.js";

/** Makes a command that the conversation's view carries out. */
const onTurns = (name) => async (words, { actions }) => {
  if (!actions) throw new Error("There has been no turn yet.");
  await actions[name](words);
};

/** Each has its line of help, and a function of its arguments and the composer's fields. That may return a task to send. */
const COMMANDS = {
  plan: [
    "Have a plan approved first: on and off, or beginning with the task that follows",
    (task, { mode }) => {
      mode.value = task || mode.value !== "plan" ? "plan" : "ask";
      return task;
    },
  ],
  check: [
    "Set the command that must pass for a turn to be done, or: off",
    (command, { check }) => {
      if (command) check.value = command === "off" ? "" : command;
      else check.focus();
    },
  ],
  model: [
    "Go on with another model",
    (name, { model }) => {
      if (!name) model.focus();
      else if ([...model.options].some((option) => option.value === name)) model.value = name;
      else throw new Error(`There is no model ${name} here. Pull it under Models first.`);
    },
  ],
  think: [
    "Set how long the model may think",
    (name, { effort }) => {
      const efforts = [...effort.options].map((option) => option.value);
      if (!name) effort.focus();
      else if (efforts.includes(name)) effort.value = name;
      else throw new Error(`/think takes: ${efforts.join(", ")}`);
    },
  ],
  diff: ["Show each turn's changes, or with all, those of the whole conversation", onTurns("diff")],
  commit: ["Commit the conversation's changes, with a message that you see first", onTurns("commit")],
  rewind: ["Go back to before a turn, with its files, the conversation or both", onTurns("rewind")],
  fork: ["Go on in a copy of this conversation", onTurns("fork")],
  memory: ["Show what is remembered", () => location.assign("#/memory")],
  new: ["Start a new conversation", () => location.assign("#/")],
};

const WITHOUT_ARGUMENTS = ["fork", "memory", "new"];

/** Carries out `line` if it is one of these commands. Returns what is left to send to the server, if anything. */
export function runCommand(line, fields) {
  const [, name, rest = ""] = /^\/([^\s/]+)(?:\s+(.*))?$/s.exec(line.trim()) ?? [];
  if (rest && WITHOUT_ARGUMENTS.includes(name)) throw new Error(`/${name} takes nothing after it.`);
  return Object.hasOwn(COMMANDS, name) ? COMMANDS[name][1](rest, fields) : line;
}

/** Lists these commands, and then the server's. */
export function showCommands(others) {
  const own = Object.entries(COMMANDS).map(([name, [about]]) => [name, about]);
  const rows = [...own, ...Object.entries(others).filter(([name]) => !Object.hasOwn(COMMANDS, name))];
  choose("Commands", h("dl.keys", rows.map(([name, about]) => [h("dt", h("kbd", `/${name}`)), h("dd", firstLine(about))])));
}

/** Shows the tokens of each part of the context, and its share of the whole. */
export function showContext(parts, notes) {
  const max = Object.values(parts).reduce((sum, tokens) => sum + tokens);
  const row = ([name, value]) => h("label", h("span", name), h("strong", count(value)), h("progress", { value, max }));
  choose("Context", [h("div.context", Object.entries(parts).map(row)), notes.map((note) => h("p.muted.small", note))]);
}
