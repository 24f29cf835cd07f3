// Events as a conversation that can be read. An event of a type that is not known here is passed over.

import { argumentsOf, subject } from "./calls.js";
import { output } from "../shared/code.js";
import { add, fill, fold, h, redrawing } from "../shared/dom.js";
import { firstLine, someOf, visible } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { markdown } from "../shared/markdown.js";
import { imagesOf, withoutMarks } from "./images.js";
import { outcome } from "./outcome.js";

const ANSWERS = { yes: "You agreed", always: "You agreed, from now on", prefix: "You allowed the prefix", save: "You saved the prefix as a rule", no: "You refused", absent: "Nobody was there to ask" };

export const userMessage = (task, check, images) => h("div.userMessage", images, h("p", images ? withoutMarks(task) : task), check && h("small", icon("check"), h("code", check)));
const steering = (text, images) => h("div.userMessage.steering", images, h("p", images ? withoutMarks(text) : text), h("small", "Sent during the run"));

const line = (name, verb, about) => [icon(name), h("span.verb", verb), h("span.clipped.about", about)];
const aside = (name, verb, text, body = () => output(text)) => fold(".step.aside", line(name, verb, firstLine(text)), body);
const divider = (text) => h("p.divider", text);
const spinner = () => h("span.state", h("span.spinner", { role: "img", "aria-label": "Running" }));
const mark = (isGood) => h(`span.mark.${isGood ? "good" : "bad"}`, { role: "img", "aria-label": isGood ? "Succeeded" : "Failed" }, icon(isGood ? "check" : "cross"));

export class Transcript {
  #calls = new Map();
  #attempts = new Map();
  #controls;
  #start;
  #asked;
  #lastText = "";
  #lastProse = null;
  #end = null;

  /** There is one for each session, and one inside each call that has events of its own. `controls` stand beside the task. */
  constructor(controls) {
    this.#controls = controls;
    this.element = h("div.turn");
  }

  show(event) {
    add(this.element, this.#drawn(event));
  }

  /** Says whether the turn's changes have been undone, in the card that tells how it ended. */
  setUndone(isUndone) {
    this.#end?.(isUndone);
  }

  /** Stops the calls that will never have a result from looking busy. */
  settle() {
    for (const { state, inner } of [...this.#calls.values(), ...this.#attempts.values()]) {
      fill(state, h("span.muted", "no result"));
      inner?.settle();
    }
    this.#calls.clear();
    this.#attempts.clear();
  }

  #drawn(event) {
    switch (event.type) {
      case "run_started":
        this.#start = event;
        return h("div.opening", this.#controls, userMessage(event.task, event.check, imagesOf(event)));
      case "steered":
        return steering(event.text, imagesOf(event));
      case "resumed":
        return divider("Resumed");
      case "attempt_started":
        if (event.kept_from) return divider(`Kept attempt ${event.number} of ${event.of}`);
        return this.#start && event.number > 1 && divider(`Attempt ${event.number} of ${event.of}${event.restored.length ? `, with ${someOf(event.restored)} put back` : ""}`);
      case "recalled":
        return aside("memory", "Recalled", event.episodes.join("\n"));
      case "instructed":
        return aside("read", "Instructions", someOf(event.files), () => output(event.files.join("\n")));
      case "hooked":
        return this.#hook(event);
      case "replied":
        return this.#reply(event.message);
      case "discarded":
        return aside("undo", "Reply discarded", event.reason, () => [output(event.reason), event.message.text && output(event.message.text), event.message.calls.map((call) => argumentsOf(call))]);
      case "tool_finished":
        return this.#result(event);
      case "nested":
        return this.#nested(event);
      case "asked":
        this.#asked = event;
        return null;
      case "answered":
        return this.#answer(event);
      case "checked":
        return fold(".step", [line("todo", event.passed ? "Check passed" : "Check failed", firstLine(event.command)), mark(event.passed)], () => output(event.output || "It printed nothing."));
      case "noticed":
        return aside("info", "Told the model", event.text);
      case "noted":
        return event.about === "aside" ? null : aside("edit", "Noted", event.text);
      case "shortened":
        return aside("info", event.only_images ? "Dropped older images" : "Shortened older results", event.reason);
      case "compacted":
        return aside("info", "Summarised", event.reason, () => output(event.summary));
      case "step_finished":
        return event.kind === "undo" && event.edits.length > 0 && divider(`Undo or redo changed ${someOf(event.edits.map((edit) => edit.path))}`);
      case "committed":
        return divider(`Committed ${event.commit.slice(0, 12)} to ${event.branch || "a detached HEAD"}`);
      case "finished":
        this.settle();
        return [event.answer.trim() !== this.#lastText && markdown(event.answer), this.#start && this.#outcome(event)];
    }
  }

  #outcome(end) {
    const element = h("div");
    this.#end?.(false); // The turn has been resumed since that ending.
    this.#end = redrawing(element, (isUndone) => outcome(this.#start, end, isUndone));
    this.#end(false);
    return element;
  }

  #reply({ reasoning, text, calls }) {
    this.#lastText = text.trim();
    const thought = reasoning.trim() && aside("think", "Thought", reasoning, () => markdown(reasoning));
    this.#lastProse = text.trim() ? markdown(text) : null;
    return [thought, this.#lastProse, calls.map((call) => this.#open(call))];
  }

  #open(call) {
    const state = spinner();
    const within = h("div.within");
    const result = h("div");
    const summary = [line(call.name, visible(call.name), subject(call)), state];
    const row = h("div.call", fold(".step", summary, () => [argumentsOf(call, subject(call).length < 50 && subject(call)), result]), within);
    this.#calls.set(call.id, { state, within, result });
    return row;
  }

  #result(event) {
    const { call, output: text, error } = event;
    const row = !this.#calls.has(call.id) && this.#open(call); // It was made out of a block of code, or by a script.
    const { state, within, result, inner } = this.#calls.get(call.id);
    this.#calls.delete(call.id);
    inner?.settle();
    fill(state, mark(!error));
    fill(result, output(text));
    add(within, imagesOf(event));
    return row;
  }

  #nested({ call, name, event }) {
    const open = this.#calls.get(call);
    if (!open) return this.#attempt(call, name, event);
    if (!open.inner) {
      open.inner = new Transcript();
      add(open.within, h("small.muted", visible(name)), open.inner.element);
    }
    open.inner.show(event);
  }

  /** An attempt that is made beside others belongs to no call. It gets a row of its own, which holds its steps. */
  #attempt(id, name, event) {
    if (!this.#attempts.has(id) && event.type !== "attempt_started") return null;
    let row = null;
    if (!this.#attempts.has(id)) {
      const attempt = { state: spinner(), inner: new Transcript() };
      this.#attempts.set(id, attempt);
      row = fold(".step", [line("task", visible(name), "in a worktree"), attempt.state], () => attempt.inner.element);
    }
    const { state, inner } = this.#attempts.get(id);
    inner.show(event);
    if (event.type === "finished") {
      fill(state, mark(event.outcome === "done"));
      if (event.reason) add(inner.element, h("p.muted", event.reason));
      this.#attempts.delete(id);
    }
    return row;
  }

  #hook({ point, command, result, text }) {
    const summary = [line("tool", `${point} hook ${result}`, firstLine(text || command)), result !== "passed" && mark(false)];
    return fold(".step.aside", summary, () => output(`$ ${command}\n${text}`));
  }

  #answer({ choice, text }) {
    const asked = this.#asked ?? { text: "" };
    if (asked.kind === "plan" && choice === "yes") {
      if (asked.text.trim() === this.#lastText) this.#lastProse?.remove();
      const proposed = text && aside("todo", "Proposed plan", asked.text, () => markdown(asked.text));
      return [proposed, fold(".step.plan", line("shield", "Approved plan", ""), () => markdown(text || asked.text), true)];
    }
    const verb = asked.kind === "question" && text ? "You answered" : (ANSWERS[choice] ?? choice);
    return aside("shield", verb, text || asked.text, () => [output(asked.text), text && output(text)]);
  }
}
