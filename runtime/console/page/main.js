// The page's start: the key, the frame, and which view the address names.

import { get, key, pageEvents } from "./shared/api.js";
import { conversation } from "./conversation/conversation.js";
import { add, fill, h } from "./shared/dom.js";
import { gate } from "./views/gate.js";
import { onKey } from "./shared/keys.js";
import { memory } from "./views/memory.js";
import { models } from "./views/models.js";
import { monitor } from "./views/monitor.js";
import { sidebar } from "./shared/sidebar.js";
import { start } from "./views/start.js";
import { applyTheme } from "./shared/theme.js";

// A view takes { name, signal }, and gives { element, enter }. `enter` is told the rest of the address.
const VIEWS = new Map(Object.entries({ c: conversation, memory, models, monitor }));
const lost = h("p.lost", { role: "alert" }, "The server does not answer. Trying again…");
let unlocked = new AbortController();

function lock(problem) {
  unlocked.abort();
  fill(document.body, gate(problem, unlock));
}

async function unlock() {
  unlocked.abort();
  if (!key.get()) return lock("");
  unlocked = new AbortController();
  const { signal } = unlocked;
  try {
    frame(await get("choices", signal), signal);
  } catch (error) {
    if (!signal.aborted) lock(error.message);
  }
}

function frame(choices, signal) {
  const main = h("main", { tabindex: -1 });
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the content");
  let view, place, leaving;

  function route() {
    const [, kind, name, ...rest] = location.hash.split("/");
    if (place !== `${kind}/${name}`) {
      place = `${kind}/${name}`;
      leaving?.abort();
      leaving = new AbortController();
      view = (VIEWS.get(kind) ?? start)({ name, signal: AbortSignal.any([signal, leaving.signal]) });
      fill(main, view.element).focus();
    }
    view.enter?.(...rest);
  }

  const signOut = () => {
    key.forget();
    lock("");
  };
  fill(document.body, skip, sidebar(choices, signal, signOut), main);
  addEventListener("hashchange", route, { signal });
  route();
}

/** Takes the key from the link that the server prints, and removes it from the address at once. */
function takeKey() {
  if (!location.hash.startsWith("#key=")) return false;
  key.offer(location.hash.slice("#key=".length), true);
  history.replaceState(null, "", "#/");
  return true;
}

pageEvents.addEventListener("locked", () => lock("That key is wrong. The console has its own, which is not the API's."));
pageEvents.addEventListener("offline", () => lost.isConnected || add(document.body, lost));
pageEvents.addEventListener("online", () => lost.remove());
addEventListener("hashchange", () => {
  if (takeKey()) unlock();
});
addEventListener("keydown", onKey);
applyTheme();
takeKey();
unlock();
