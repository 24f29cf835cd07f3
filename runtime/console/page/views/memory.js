// The notes that the agent recalls in a folder, and those that it has proposed.

import { get, post } from "../shared/api.js";
import { action, choose, toast } from "../shared/dialogs.js";
import { fill, h, select } from "../shared/dom.js";
import { baseName, count, someOf, visible } from "../shared/format.js";
import { header } from "../shared/sidebar.js";
import { noFolders } from "./start.js";

const SHOWN = 200;
const NEW_KINDS = [["fact project", "Fact about this project"], ["preference project", "Preference here"], ["preference user", "Preference everywhere"]];

export function memory({ signal }) {
  const place = h("div.actions");
  const page = h("div.column");
  const waiting = h("div");
  const kept = h("div");
  const search = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter notes", oninput: draw });
  const text = h("input", { placeholder: "Something the agent should know", "aria-label": "New note", required: true });
  const sort = select({ "aria-label": "Kind of note" }, NEW_KINDS);
  let folder, held;

  async function load() {
    held = await get(`memory?${new URLSearchParams({ folder: folder.value })}`, signal);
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
    const onclick = action(async () => {
      if (route === "forget" && !(await choose("Forget this for good?", h("p", note.text), [["yes", "Forget", "danger"]]))) return;
      await post(`memory/${route}`, { folder: folder.value, id: note.id, scope: note.scope, supersedes: note.supersedes });
      await load();
    });
    return h(`button.${style}`, { onclick }, label);
  }

  function draw() {
    const proposal = (note) => card(note, button(note, "Reject", "reject"), button(note, "Approve", "approve", "primary"));
    const known = (note) => card(note, note.stale.length > 0 && button(note, "Still true", "confirm"), button(note, "Forget", "forget", "quiet"));
    const found = held.notes.filter((note) => `${note.kind} ${note.text}`.toLowerCase().includes(search.value.toLowerCase()));
    fill(
      waiting,
      !held.is_on && h("p.notice.warn", "The setting memory is off, so runs recall none of this."),
      held.proposals.length > 0 && h("section.part", h("header", h("h2", "Proposed by the agent")), h("ul.card.rows", held.proposals.map(proposal))),
    );
    fill(
      kept,
      found.length ? h("ul.card.rows", found.slice(0, SHOWN).map(known)) : h("p.notice", held.notes.length ? "No note matches." : "Nothing is remembered here yet."),
      found.length > SHOWN && h("p.muted", `Filter to see the other ${count(found.length - SHOWN)}.`),
    );
  }

  async function begin() {
    const { folders } = await get("choices", signal);
    if (!folders.length) return fill(page, noFolders());
    folder = select({ "aria-label": "Folder", onchange: action(load) }, folders.map((path) => [path, baseName(path)]), localStorage.getItem("inhouse.folder"));
    fill(place, folder);
    await load();
    fill(page, h("form.actions.entry", { onsubmit }, text, sort, h("button.primary", "Remember")), waiting, h("section.part", h("header", h("h2", "Remembered"), search), kept));
  }

  begin().catch((error) => fill(page, h("p.notice.bad", error.message)));
  return { element: [header(h("h1.title", "Memory"), place), h("div.scroller", page)] };
}

function card(note, ...buttons) {
  return h(
    "li",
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
