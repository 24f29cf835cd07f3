// The way to every view, and the list of conversations. On a narrow screen it is a drawer.

import { pageEvents, poll } from "./api.js";
import { h, redrawing } from "./dom.js";
import { folderName } from "./folders.js";
import { clock, day, describeState, visible, whileLost } from "./format.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { allowNotifications, notifier } from "./notifications.js";
import { switchTheme } from "./theme.js";

const PLACES = [
  ["#/", "plus", "New task", "n"],
  ["#/memory", "memory", "Memory", "r"],
  ["#/models", "models", "Models", "m"],
  ["#/monitor", "monitor", "Monitor", "p"],
];

const setOpen = (isOpen) => document.body.classList.toggle("drawer-open", isOpen);

export const tool = (name, label, onclick, shortcut) =>
  h("button.quiet.square", { onclick, title: label, "aria-label": label, "aria-keyshortcuts": shortcut }, icon(name));

/** Makes a view's top line, with the drawer's handle. */
export function header(...children) {
  const open = () => {
    setOpen(true);
    document.querySelector(".sidebar a").focus();
  };
  return h("header.top", h("span.handle", tool("menu", "Menu", open)), children);
}

export function sidebar({ host, folders }, signal, signOut) {
  const search = h("input", { type: "search", placeholder: "Search runs", "aria-label": "Search runs", "aria-keyshortcuts": "/", oninput: draw });
  const places = h("nav.places", { "aria-label": "Views" });
  const list = h("nav.runs", { "aria-label": "Runs" });
  const drawPlaces = redrawing(places, placeLinks);
  const drawList = redrawing(list, runLinks);
  const notify = notifier(signal);
  let conversations = null;

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const fits = (row) => words.every((word) => `${row.title} ${row.folder}`.toLowerCase().includes(word));
    drawPlaces(location.hash || "#/");
    if (conversations) drawList({ rows: conversations.filter(fits), current: location.hash.split("/")[2], isSearch: !!search.value });
  }

  addEventListener("hashchange", draw, { signal });
  addEventListener("keydown", (event) => event.key === "Escape" && setOpen(false), { signal });
  poll("overview", 2000, signal, (overview) => {
    const all = [...new Set([...folders, ...overview.conversations.map((row) => row.folder)])];
    conversations = overview.conversations.map((row) => ({ ...row, place: folderName(row.folder, all) }));
    notify(overview.conversations);
    draw();
  });
  const lose = () => {
    for (const row of conversations ?? []) row.state = whileLost(row.state);
    draw();
  };
  pageEvents.addEventListener("offline", lose, { signal });
  setOpen(false);
  draw();
  return [
    h(
      "aside.sidebar",
      { onclick: (event) => event.target.closest("a") && setOpen(false) },
      h("div.brand", h("img", { src: "console/page/icon.svg", alt: "", width: 24, height: 24 }), "inhouse"),
      places,
      h("div.search", icon("search"), search),
      list,
      h(
        "footer",
        h("span.clipped.muted", { title: host }, host),
        tool("bell", "Notify me when a run asks or ends", allowNotifications),
        tool("theme", "Light or dark", switchTheme, "t"),
        tool("keys", "Keyboard shortcuts", showKeys, "?"),
        tool("leave", "Lock the console", signOut),
      ),
    ),
    h("div.scrim", { onclick: () => setOpen(false) }),
  ];
}

function placeLinks(here) {
  return PLACES.map(([href, name, title, shortcut]) =>
    h("a", { href, title, "data-key": href, "aria-keyshortcuts": shortcut, "aria-current": href === here && "page" }, icon(name), title),
  );
}

function runLinks({ rows, current, isSearch }) {
  if (!rows.length) return h("p.muted", isSearch ? "No run matches." : "No runs yet.");
  const days = Map.groupBy(rows, (row) => day(row.at ?? Date.now() / 1000));
  return [...days].map(([name, each]) => [h("h2", name), each.map((row) => runLink(row, row.id === current))]);
}

function runLink({ id, title, place, state, at }, isCurrent) {
  const { label, tone } = describeState(state);
  return h(
    "a",
    { href: `#/c/${id}`, "data-key": id, "aria-current": isCurrent && "page" },
    h("span.clipped", visible(title)),
    h("small", h(`span.dot.${tone}`), h("span.clipped", `${label} · ${place}`), at && h("time", clock(at))),
  );
}
