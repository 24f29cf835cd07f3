// Telling the user that a run waits for them or has ended: in the tab's title, and by the browser if they allow it.

import { toast } from "./dialogs.js";
import { describeState, visible } from "./format.js";

const QUIET = ["running", "disconnected", "undone"];

/** Returns a function that takes the rows of all conversations, each time that they have been fetched. */
export function notifier(signal) {
  let known = null;
  let rows = [];
  /** The conversations that have come to want the user while the page was out of sight, with their notifications. */
  const unseen = new Map();

  function drawTitle() {
    const waiting = rows.filter((row) => row.state === "asking");
    const ended = rows.filter((row) => unseen.has(row.id) && !QUIET.includes(row.state));
    const wanting = waiting.length ? waiting : ended;
    document.title = wanting.length ? `(${wanting.length}) ${describeState(wanting[0].state).label} · inhouse` : "inhouse";
  }

  function markSeen() {
    for (const notification of unseen.values()) notification?.close();
    unseen.clear();
    drawTitle();
  }

  addEventListener("focus", markSeen, { signal });
  return (fetched) => {
    rows = fetched;
    const stamp = (row) => `${row.id} ${row.at} ${row.state}`;
    const news = known && !document.hasFocus() ? rows.filter((row) => !known.has(stamp(row)) && !QUIET.includes(row.state)) : [];
    for (const row of news) unseen.set(row.id, notify(row));
    known = new Set(rows.map(stamp));
    drawTitle();
  };
}

function notify({ id, state, title }) {
  if (window.Notification?.permission !== "granted") return null;
  try {
    const notification = new Notification(`${describeState(state).label} · inhouse`, { body: visible(title), tag: id, renotify: true });
    notification.onclick = () => {
      location.hash = `#/c/${id}`;
      window.focus();
    };
    return notification;
  } catch {
    return null; // Android shows only those of a service worker.
  }
}

export async function allowNotifications() {
  const permission = await window.Notification?.requestPermission();
  if (permission === "granted") toast("You will be notified when a run asks or ends while you are in another tab or window.");
  else toast("The browser does not allow notifications here, so only the tab's title tells. They need localhost or TLS, and this site's permission.", true);
}
