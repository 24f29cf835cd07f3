// Numbers, times and names as people read them.

export const count = (number) => Math.round(number).toLocaleString("en");
export const firstLine = (text) => visible(text.trim().slice(0, 300).split("\n")[0]);
export const clock = (at) => new Date(at * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

export function bytes(size) {
  return size >= 2 ** 30 ? `${(size / 2 ** 30).toFixed(1)} GiB` : `${count(size / 2 ** 20)} MiB`;
}

export function duration(seconds) {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function day(at) {
  const midnight = (date) => date.setHours(0, 0, 0, 0);
  const ago = Math.round((midnight(new Date()) - midnight(new Date(at * 1000))) / 86_400_000);
  return ["Today", "Yesterday"][ago] ?? new Date(at * 1000).toLocaleDateString([], { dateStyle: "medium" });
}

export const speed = (usage) => (usage.decode_seconds ? usage.generated / usage.decode_seconds : 0);

/** Spells out the characters that show as nothing, or that reorder their neighbours. */
export function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
}

export const oneLine = (name) => visible(name).replaceAll("\n", "\\n");

export function someOf(names) {
  return names.slice(0, 5).map(oneLine).join(", ") + (names.length > 5 ? ` and ${count(names.length - 5)} more` : "");
}

const STATES = {
  running: ["Running", "busy"],
  asking: ["Needs you", "warn"],
  disconnected: ["Disconnected", "plain"],
  done: ["Done", "good"],
  check_failed: ["Check failed", "bad"],
  stuck: ["Stuck", "bad"],
  declined: ["Declined", "plain"],
  limit: ["Limit reached", "bad"],
  interrupted: ["Stopped", "plain"],
  error: ["Failed", "bad"],
  killed: ["Killed", "bad"],
  undone: ["Undone", "plain"],
  new: ["New", "plain"],
  fork: ["New fork", "plain"],
  damaged: ["Damaged log", "bad"],
};

export function describeState(state) {
  const [label, tone] = STATES[state] ?? [state, "plain"];
  return { label, tone };
}

/** Returns the state to show while the server does not answer. What was under way may have ended since. */
export const whileLost = (state) => (state === "running" || state === "asking" ? "disconnected" : state);
