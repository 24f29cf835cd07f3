// One conversation: follows its feed, and shares that out among the transcript, the changes and the timeline.

import { follow, get, pageEvents, post } from "../shared/api.js";
import { changes } from "./changes.js";
import { composer } from "./composer.js";
import { add, fill, h, redrawing } from "../shared/dom.js";
import { draft } from "./draft.js";
import { folderName } from "../shared/folders.js";
import { firstLine, describeState, whileLost } from "../shared/format.js";
import { isTyping } from "../shared/keys.js";
import { question } from "./question.js";
import { header } from "../shared/sidebar.js";
import { timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const TABS = [["chat", "Chat"], ["changes", "Changes"], ["timeline", "Timeline"]];
const NEAR_END = 80;

export function conversation({ name, signal }) {
  /** By session: { session, start, events, end, transcript, state }, where `end` is how much of its log is shown. */
  const turns = new Map();
  const title = h("div.title");
  const tabs = h("nav.tabs", { "aria-label": "Conversation" });
  const past = h("div.turns");
  const asking = h("div");
  const underway = draft();
  const dock = h("div.dock", asking);
  const announcer = h("p.unseen", { role: "status" });
  const panes = { chat: { element: h("div.column", past, underway.element) }, changes: changes(signal), timeline: timeline(signal) };
  const scroller = h("div.scroller", Object.values(panes).map((pane) => pane.element));
  const postTo = (route, body) => post(`conversations/${name}${route}`, body);
  let tab = "chat";
  let state = null;
  let box = null;
  let isAdopted = false;
  let unsent = "";
  let folders = [];
  let isLost = false;

  const drawTitle = redrawing(title, ({ task, folder, model, condition }) => {
    const { label, tone } = describeState(condition);
    announcer.textContent = label;
    pageEvents.dispatchEvent(new Event("changed"));
    return [h("h1.clipped", firstLine(task)), h("small", h(`span.dot.${tone}`), h("span.clipped", { title: folder }, [label, folderName(folder, folders), model].filter(Boolean).join(" · ")))];
  });
  const drawTabs = redrawing(tabs, () =>
    TABS.map(([key, label], at) => h("a", { href: `#/c/${name}/${key}`, title: label, "data-key": key, "aria-keyshortcuts": at + 1, "aria-current": key === tab && "page" }, label)),
  );
  const drawQuestion = redrawing(asking, (asked) => {
    const card = asked && question(asked, (choice, text) => postTo("/answer", { question: asked.id, choice, text }));
    queueMicrotask(() => {
      const isWriting = isTyping() && document.activeElement.value;
      if (card && !isWriting) card.focus({ preventScroll: true });
      dock.scrollTop = 0;
    });
    return card;
  });

  function record({ session, end, event }) {
    if (!turns.has(session)) {
      turns.set(session, { session, start: event, events: [], end: 0, transcript: new Transcript() });
      add(past, turns.get(session).transcript.element);
    }
    const turn = turns.get(session);
    if (end <= turn.end) return; // The feed has begun again.
    turn.end = end;
    turn.events.push(event);
    turn.transcript.show(event);
  }

  function draw() {
    drawTabs([name, tab]);
    for (const [key, pane] of Object.entries(panes)) pane.element.hidden = key !== tab;
    dock.classList.toggle("only-questions", tab !== "chat" && !state?.live?.busy);
    if (!state) return;
    const { live } = state;
    const all = [...turns.values()];
    for (const turn of all) {
      turn.state = state.turns[turn.session];
      if (turn.state === "killed") turn.transcript.settle();
      if (turn.state !== "running") turn.transcript.setUndone(turn.state === "undone");
    }
    let condition = all.at(-1)?.state ?? "error";
    if (live?.question) condition = "asking";
    else if (live?.busy) condition = "running";
    if (isLost) condition = whileLost(condition);
    const model = all.at(-1)?.start.model || live?.model;
    drawTitle({ task: all[0]?.start.task ?? live?.task ?? "", folder: state.folder, model, condition });
    drawQuestion(live?.question ?? null);
    panes[tab].show?.(all);
    box?.setBusy(!!live?.busy);
    if (!box) return;
    if (all.length && !isAdopted) {
      const { settings, check } = all.at(-1).start;
      const mode = settings?.plan ? "plan" : "ask";
      box.adopt({ model, mode: live?.yes ? "yes" : mode, check });
      isAdopted = true;
    }
    const neverBegun = live && !live.busy ? live.task : "";
    if (neverBegun && neverBegun !== unsent) box.restore(neverBegun);
    unsent = neverBegun;
  }

  function show(frames) {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
    for (const frame of frames) {
      if (frame.type === "event") {
        record(frame);
      } else if (frame.type === "draft") {
        underway.write(frame);
      } else if (frame.type === "state") {
        state = frame;
        isLost = false;
        underway.setState(frame);
      }
    }
    if (frames.some((frame) => frame.type !== "draft")) draw();
    if (isAtEnd && tab === "chat") scroller.scrollTop = scroller.scrollHeight;
  }

  async function send(body) {
    const answer = await postTo("", body);
    scroller.scrollTop = scroller.scrollHeight;
    return answer;
  }

  async function watch() {
    const choices = await get("choices", signal);
    folders = choices.folders;
    box = composer({ name, placeholder: "Follow up", choices, send, stop: () => postTo("/stop") });
    add(dock, box.element);
    await follow(`conversations/${name}/feed`, signal, show);
  }

  function lose() {
    isLost = true;
    underway.pause();
    draw();
  }

  pageEvents.addEventListener("offline", lose, { signal });
  watch().catch((error) => {
    fill(scroller, h("div.empty", h("h2", "This cannot be shown"), h("p", error.message)));
    dock.remove();
  });
  return {
    element: [header(title, tabs), scroller, dock, announcer],
    enter(wanted) {
      tab = TABS.some(([key]) => key === wanted) ? wanted : "chat";
      draw();
      scroller.scrollTop = tab === "chat" ? scroller.scrollHeight : 0;
    },
  };
}
