// What a run waits for: permission for a call, approval of a plan, or an answer.

import { argumentsOf } from "./calls.js";
import { action } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { visible } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { markdown } from "../shared/markdown.js";

/** `answer` takes a choice and a text. No button has the focus at first, so a stray Enter approves nothing. */
export function question({ kind, text, call, prefixes }, answer) {
  const title = { plan: "Approve this plan?", question: "The agent asks", limit: "Go on past the limit?", doubt: "Count the task as done all the same?", outside: "Run this outside the sandbox?", irreversible: "Allow a change that cannot be undone?" }[kind] ?? `Allow this call to ${call.name}?`;
  const isGrave = kind === "outside" || kind === "irreversible";
  const button = (label, style, choice, words = () => field.value) => h(`button.${style}`, { type: "button", onclick: action(() => answer(choice, words())) }, label);
  const hint = { question: "Your answer", doubt: "Reason, if you refuse" }[kind] ?? "Reason or remark. Enter refuses";
  const field = h("input", { placeholder: hint, "aria-label": hint });
  const onsubmit = action(() => field.value.trim() && answer(kind === "question" ? "yes" : "no", field.value));
  const refuse = button("Refuse", "", "no");
  let body, buttons, wider;

  if (call) {
    body = [h("div.boxed", argumentsOf(call)), h("p.muted", visible(text))];
    buttons = [refuse, button("Always allow", "", "always"), button("Allow once", "primary", "yes")];
    buttons[1].title = "The same command or file, for the rest of this conversation";
    if (prefixes?.length) {
      const offer = h("span", "Or allow ", prefixes.map((prefix, at) => [at ? " and " : "", h("code", prefix)]));
      wider = h("div.actions.prefixes", offer, button("In this conversation", "", "prefix"), button("Save for this project", "", "save"));
    }
  } else if (kind === "plan") {
    const plan = markdown(text);
    const editor = h("textarea", { hidden: true, rows: 10, "aria-label": "Plan" }, text);
    const asProposed = editor.value;
    const startEditing = () => {
      plan.hidden = true;
      edit.hidden = true;
      editor.hidden = false;
      editor.focus();
    };
    const edit = h("button", { type: "button", onclick: startEditing }, "Edit");
    const approved = () => {
      const remark = field.value.trim();
      if (!editor.hidden && !editor.value.trim()) throw new Error("The plan is empty. Write one, or refuse it.");
      if (remark) return `${editor.value.trim()}\n\nAlso: ${remark}`;
      return editor.value === asProposed ? "" : editor.value;
    };
    body = [plan, editor];
    buttons = [refuse, edit, button("Approve", "primary", "yes", approved)];
  } else if (kind === "doubt") {
    body = h("p", visible(text));
    buttons = [refuse, button("Accept", "primary", "yes")];
  } else if (kind === "limit") {
    body = h("p", text);
    field.hidden = true;
    buttons = [button("End the run", "", "no"), button("Go on", "primary", "yes")];
  } else {
    body = markdown(text);
    buttons = [button("Skip", "", "no", () => ""), h("button.primary", "Answer")];
  }
  return h(
    `form.question.${isGrave ? "grave" : ""}`,
    { onsubmit, tabindex: -1, role: "group", "aria-label": title },
    h("h2", icon(isGrave ? "alert" : "shield"), title),
    h("div.asked", body),
    h("div.actions", field, buttons),
    wider,
  );
}
