// What is under way and in no log yet: a model loading, a prompt being read, a reply being written.

import { fill, h } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { markdown } from "../shared/markdown.js";
import { said } from "./transcript.js";

const SHOWN_THOUGHT = 400;

export function draft() {
  const element = h("div.turn");
  const [before, reply, words, bar] = [h("div.turn"), h("div.turn"), h("span"), h("progress", { max: 1 })];
  const working = h("p.working", h("span.spinner"), words, bar);
  let [thought, text, last, state] = ["", "", null, null];

  function activity() {
    const { live } = state;
    if (!live?.busy) return ["Running outside the console"];
    if (live.stopping) return ["Stopping"];
    if (live.step) return [live.step.text, live.step.share];
    if (last?.reading) return [`Reading ${count(last.reading[1])} tokens`, last.reading[0] / last.reading[1]];
    if (last?.calling) return [`Writing a call, ${count(last.calling)} tokens so far`];
    return [last ? (last.thinking ? "Thinking" : "Writing") : "Working"];
  }

  function drawActivity() {
    const [label, share] = activity();
    working.hidden = !(state.live?.busy ? !state.live.question : Object.values(state.turns).includes("running"));
    [words.textContent, bar.value, bar.hidden] = [`${label}…`, share || 0, !share];
  }

  return {
    element,
    setState(next) {
      const { task, notes = [], problem, busy } = (state = next).live ?? {};
      fill(before, task && said(task), (busy || problem) && task && notes.map((note) => h("p.muted.small", note)));
      const later = !task && notes.length > 0 && h("p.muted.small.notes", notes.join("\n"));
      fill(element, before, reply, working, problem && h("p.notice.bad", { role: "alert" }, problem), later);
      drawActivity();
    },
    write({ anew, deltas }) {
      if (anew) [thought, text, last] = ["", "", null];
      for (last of deltas) last.thinking ? (thought += last.text) : (text += last.text);
      const tail = (thought.length > SHOWN_THOUGHT ? "…" : "") + thought.slice(-SHOWN_THOUGHT).trim();
      fill(reply, text.trim() ? markdown(text) : tail && h("p.thought", tail));
      if (state) drawActivity();
    },
  };
}
