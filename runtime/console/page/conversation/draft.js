// What is under way and in no log yet: a model loading, a prompt being read, a reply being written.

import { fill, h } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { markdown } from "../shared/markdown.js";
import { userMessage } from "./transcript.js";

const SHOWN_THOUGHT = 400;

export function draft() {
  const element = h("div.turn");
  const before = h("div.turn");
  const reply = h("div.turn");
  const words = h("span");
  const bar = h("progress", { max: 1 });
  const working = h("p.working", h("span.spinner"), words, bar);
  let thought = "";
  let text = "";
  let last = null;
  let state = null;

  function activity() {
    const { live } = state;
    if (!live?.busy) return ["Running outside the console"];
    if (live.stopping) return ["Stopping"];
    if (live.step) return [live.step.text, live.step.share];
    if (last?.reading) return [`Reading ${count(last.reading[1])} tokens`, last.reading[0] / last.reading[1]];
    if (last?.calling) return [`Writing a call, ${count(last.calling)} tokens so far`];
    if (!last) return ["Working"];
    return [last.thinking ? "Thinking" : "Writing"];
  }

  function drawActivity() {
    const [label, share] = activity();
    working.hidden = !(state.live?.busy ? !state.live.question : Object.values(state.turns).includes("running"));
    words.textContent = `${label}…`;
    bar.value = share || 0;
    bar.hidden = !share;
  }

  return {
    element,
    setState(next) {
      state = next;
      const { task, notes = [], problem, busy } = state.live ?? {};
      fill(before, task && userMessage(task), (busy || problem) && task && notes.map((note) => h("p.muted.small", note)));
      const later = !task && notes.length > 0 && h("p.muted.small.notes", notes.join("\n"));
      fill(element, before, reply, working, problem && h("p.notice.bad", { role: "alert" }, problem), later);
      drawActivity();
    },
    /** Stops looking busy until the next state comes. */
    pause() {
      working.hidden = true;
    },
    write({ anew, deltas }) {
      if (anew) {
        thought = "";
        text = "";
        last = null;
      }
      for (const delta of deltas) {
        if (delta.thinking) thought += delta.text;
        else text += delta.text;
        last = delta;
      }
      const tail = (thought.length > SHOWN_THOUGHT ? "…" : "") + thought.slice(-SHOWN_THOUGHT).trim();
      fill(reply, text.trim() ? markdown(text) : tail && h("p.thought", tail));
      if (state) drawActivity();
    },
  };
}
