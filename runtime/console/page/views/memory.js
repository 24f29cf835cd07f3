// The notes that the agent recalls in a folder, and those that it has proposed.

import { get, poll, post } from "../shared/api.js";
import { action, choose, toast } from "../shared/dialogs.js";
import { fill, h, redrawing, select } from "../shared/dom.js";
import { folderSelect } from "../shared/folders.js";
import { count, someOf, visible } from "../shared/format.js";
import { header } from "../shared/sidebar.js";
import { noFolders } from "./start.js";

const SHOWN = 200;
const TYPING_MS = 250;
const NEW_KINDS = [["fact project", "Fact about this project"], ["preference project", "Preference here"], ["preference user", "Preference everywhere"]];

const keyOf = (note) => `${note.scope} ${note.id}`;

export function memory({ signal }) {
  const place = h("div.actions");
  const page = h("div.column");
  const waiting = h("div");
  const kept = h("div");
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search notes", maxlength: 500, oninput: searchSoon });
  const text = h("input", { placeholder: "Something the agent should know", "aria-label": "New note", required: true });
  const sort = select({ "aria-label": "Kind of note" }, NEW_KINDS);
  let folder, held, watching, typing;
  /** The keys of the notes that the agent would find for what is searched, the best first. */
  let recalled = [];

  const address = (path, more) => `${path}?${new URLSearchParams({ folder: folder.value, ...more })}`;
  const load = async () => show(await get(address("memory"), signal));

  function watch() {
    watching?.abort();
    watching = new AbortController();
    // Each look starts the user's memory server, if there is one.
    poll(address("memory"), held.has_server ? 30_000 : 2000, AbortSignal.any([signal, watching.signal]), show);
  }

  function show(now) {
    if (JSON.stringify(now) === JSON.stringify(held)) return;
    held = now;
    searchSoon();
  }

  /** Shows the notes that contain the words at once, and asks for those of like meaning when the typing pauses. */
  function searchSoon() {
    const query = search.value.trim();
    const find = async () => {
      const { notes } = await get(address("memory/search", { query }), signal);
      if (query === search.value.trim()) recalled = notes.map(keyOf);
      draw();
    };
    clearTimeout(typing);
    if (query) typing = setTimeout(() => find().catch((error) => signal.aborted || toast(error.message, true)), TYPING_MS);
    else recalled = [];
    draw();
  }

  const onsubmit = action(async () => {
    const [kind, scope] = sort.value.split(" ");
    const { how, superseded } = await post("memory", { folder: folder.value, text: text.value, kind, scope });
    toast(how === "merged" ? "That was known already." : ["Remembered.", ...superseded.map((old) => `It replaces: ${old}`)].join("\n"));
    text.value = "";
    await load();
  });

  function button(note, label, route, style = "") {
    const rows = () => [...page.querySelectorAll("li")];
    const onclick = action(async (event) => {
      const at = rows().indexOf(event.target.closest("li"));
      if (route === "forget" && !(await choose("Forget this for good?", h("p", note.text), [["yes", "Forget", "danger"]]))) return;
      await post(`memory/${route}`, { folder: folder.value, id: note.id, scope: note.scope, supersedes: note.supersedes });
      await load();
      // The row gets the focus and not its button, so that a second Enter decides nothing unseen.
      if (document.activeElement === document.body) (rows()[at] ?? rows().at(-1) ?? text).focus();
    });
    return h(`button.${style}`, { onclick, "data-key": `${route} ${keyOf(note)}` }, label);
  }

  const proposal = (note) => card(note, button(note, "Reject", "reject"), button(note, "Approve", "approve", "primary"));
  const known = (note) => card(note, note.stale.length > 0 && button(note, "Still true", "confirm"), button(note, "Forget", "forget", "quiet"));
  const drawWaiting = redrawing(waiting, ({ isOn, proposals }) => [
    !isOn && h("p.notice.warn", "The setting memory is off, so runs recall none of this."),
    proposals.length > 0 && h("section.part", h("header", h("h2", "Proposed by the agent")), h("ul.card.rows", proposals.map(proposal))),
  ]);
  const drawKept = redrawing(kept, ({ found, hasAny }) => [
    found.length ? h("ul.card.rows", found.slice(0, SHOWN).map(known)) : h("p.notice", hasAny ? "No note matches." : "Nothing is remembered here yet."),
    found.length > SHOWN && h("p.muted", `Search to see the other ${count(found.length - SHOWN)}.`),
  ]);

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const alike = recalled.flatMap((key) => held.notes.filter((note) => keyOf(note) === key));
    const containing = held.notes.filter((note) => words.every((word) => `${note.kind} ${note.text}`.toLowerCase().includes(word)));
    drawWaiting({ isOn: held.is_on, proposals: held.proposals });
    drawKept({ found: [...new Set([...alike, ...containing])], hasAny: held.notes.length > 0 });
  }

  async function begin() {
    const { folders } = await get("choices", signal);
    if (!folders.length) return fill(page, noFolders());
    const onchange = async () => {
      watch();
      await load();
    };
    folder = folderSelect(folders, action(onchange));
    fill(place, folder);
    await load();
    watch();
    fill(page, h("form.actions.entry", { onsubmit }, text, sort, h("button.primary", "Remember")), waiting, h("section.part", h("header", h("h2", "Remembered"), search), kept));
  }

  begin().catch((error) => fill(page, h("p.notice.bad", error.message)));
  return { element: [header(h("h1.title", "Memory"), place), h("div.scroller", page)] };
}

function card(note, ...buttons) {
  return h(
    "li",
    { tabindex: -1, "data-key": keyOf(note) },
    h(
      "div.about",
      h("p.note", visible(note.text)),
      note.supersedes?.map((old) => h("p.muted.small", `Replaces: ${visible(old)}`)),
      note.stale.length > 0 && h("p.warn.small", `May be stale: ${someOf(note.stale)} changed since.`),
      h("small.muted", h("span.badge", note.kind), ` ${note.scope} · ${note.date}`),
    ),
    h("div.actions", buttons),
  );
}
