// One conversation: follows its feed, and shares that out among the transcript, the changes and the timeline.

import { follow, get, pageEvents, post } from "../shared/api.js";
import { changes } from "./changes.js";
import { commit } from "./commit.js";
import { composer } from "./composer.js";
import { action } from "../shared/dialogs.js";
import { add, fill, h, redrawing } from "../shared/dom.js";
import { draft } from "./draft.js";
import { folderName } from "../shared/folders.js";
import { firstLine, describeState, whileLost } from "../shared/format.js";
import { jobs } from "./jobs.js";
import { isTyping } from "../shared/keys.js";
import { question } from "./question.js";
import { withoutMarks } from "./images.js";
import { queued } from "./queue.js";
import { askRewind, fork, rewind } from "./rewind.js";
import { header, tool } from "../shared/sidebar.js";
import { timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const TABS = [["chat", "Chat"], ["changes", "Changes"], ["timeline", "Timeline"]];
const NEAR_END = 80;

const conversationOf = ({ start }) => start.conversation || start.session;

export function conversation({ name, signal }) {
  /** By session: { session, start, events, end, back, transcript, state }, where `end` is how much of its log is shown. */
  const turns = new Map();
  const title = h("div.title");
  const tabs = h("nav.tabs", { "aria-label": "Conversation" });
  const past = h("div.turns");
  const forkMark = h("p.divider");
  const asking = h("div");
  const underway = draft();
  const waiting = h("div");
  const background = h("div");
  const dock = h("div.dock", asking, background, waiting);
  const announcer = h("p.unseen", { role: "status" });
  const panes = { chat: { element: h("div.column", past, underway.element) }, changes: changes(name, signal), timeline: timeline(signal) };
  const scroller = h("div.scroller", Object.values(panes).map((pane) => pane.element));
  const postTo = (route, body) => post(`conversations/${name}${route}`, body);
  let tab = "chat";
  let part = "";
  let state = null;
  let box = null;
  let isAdopted = false;
  let unsent = "";
  let choices = { folders: [] };
  let isLost = false;

  const actions = {
    diff(which) {
      if (which && which !== "all") throw new Error("Type /diff or /diff all.");
      location.hash = `#/c/${name}/changes/${which}`;
    },
    async rewind(typed, number) {
      if (!turns.size) throw new Error("There has been no turn yet.");
      const words = typed || (await askRewind([...turns.values()].map((turn) => turn.start.task), number));
      if (words) await rewind(name, box.chosen(), words);
    },
    commit: (message) => commit(postTo, message, box.chosen()),
    fork: () => fork(name, box.chosen()),
  };
  const forking = tool("fork", "Fork this conversation", action(actions.fork));
  const drawJobs = redrawing(background, (running) => jobs(running, (task) => postTo("", { task })));
  const drawQueue = redrawing(waiting, (messages) =>
    queued(messages, async (number, text) => {
      await postTo("/take-back", { number });
      box.prepend(text);
      box.focus();
    }),
  );
  const drawTitle = redrawing(title, ({ task, folder, model, condition }) => {
    const { label, tone } = describeState(condition);
    announcer.textContent = label;
    pageEvents.dispatchEvent(new Event("changed"));
    return [h("h1.clipped", firstLine(withoutMarks(task)) || "Image"), h("small", h(`span.dot.${tone}`), h("span.clipped", { title: folder }, [label, folderName(folder, choices.folders), model].filter(Boolean).join(" · ")))];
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
      const number = turns.size + 1;
      const back = tool("undo", `Rewind to before turn ${number}`, action(() => actions.rewind("", number)));
      turns.set(session, { session, start: event, events: [], end: 0, back, transcript: new Transcript(back) });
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
    const own = all.filter((turn) => conversationOf(turn) === name);
    const origin = all[all.length - own.length - 1];
    if (origin && origin.transcript.element.nextSibling !== forkMark) {
      origin.transcript.element.after(fill(forkMark, h("a", { href: `#/c/${conversationOf(origin)}` }, "Forked here. Open the original")));
    }
    forking.disabled = !all.length || !!live?.busy;
    for (const turn of all) {
      turn.back.disabled = !!live?.busy;
      turn.state = state.turns[turn.session];
      if (turn.state === "killed") turn.transcript.settle();
      if (turn.state !== "running") turn.transcript.setUndone(turn.state === "undone");
    }
    let condition = own.at(-1)?.state ?? (all.length ? "fork" : "new");
    if (!own.length && live?.problem) condition = "error";
    if (live?.question) condition = "asking";
    else if (live?.busy) condition = "running";
    if (isLost) condition = whileLost(condition);
    const model = all.at(-1)?.start.model || live?.model;
    drawTitle({ task: own[0]?.start.task || live?.task || all[0]?.start.task || "New conversation", folder: state.folder, model, condition });
    drawQuestion(live?.question ?? null);
    drawJobs(state.jobs);
    drawQueue(live?.queued ?? []);
    panes[tab].show?.(all, part);
    box?.setBusy(!!live?.busy, live?.queued.length > 0);
    if (!box) return;
    if (own.length && !isAdopted) {
      const { settings, check } = own.at(-1).start;
      const mode = settings?.plan ? "plan" : "ask";
      box.adopt({ model, mode: live?.yes ? "yes" : mode, effort: settings?.think ?? choices.unrecordedEffort, check });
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
    choices = await get("choices", signal);
    box = composer({ name, placeholder: "Follow up", choices, send, stop: () => postTo("/stop"), actions });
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
    element: [header(title, forking, tabs), scroller, dock, announcer],
    enter(wanted, wantedPart = "") {
      part = wantedPart;
      tab = TABS.some(([key]) => key === wanted) ? wanted : "chat";
      draw();
      scroller.scrollTop = tab === "chat" ? scroller.scrollHeight : 0;
    },
  };
}
