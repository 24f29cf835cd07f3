// Calls to the server, with the key. No cookie holds it, so no other page can have the browser send it.

const KEY = "inhouse.key";
const RETRY_MS = 1500;

export const key = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set(value, isLasting) {
    key.forget();
    (isLasting ? localStorage : sessionStorage).setItem(KEY, value);
  },
  forget: () => [localStorage, sessionStorage].forEach((storage) => storage.removeItem(KEY)),
};

/** Tells of "locked", "offline" and "online", and of "changed" after the page has changed something, or seen a run change. */
export const pageEvents = new EventTarget();

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, { headers, ...options }) {
  // A header holds bytes, and the server compares them with the key's UTF-8.
  const offered = String.fromCharCode(...new TextEncoder().encode(key.get() ?? ""));
  let response;
  try {
    response = await fetch(`console/api/${path}`, { ...options, headers: { ...headers, "X-Api-Key": offered } });
  } catch (error) {
    if (options.signal?.aborted) throw error;
    pageEvents.dispatchEvent(new Event("offline"));
    throw new Refusal("The server does not answer. Check that inhouse serve is running.", 0);
  }
  pageEvents.dispatchEvent(new Event(response.status === 401 ? "locked" : "online"));
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.message ?? `The server answered with status ${response.status}.`, response.status);
}

export const get = async (path, signal) => (await request(path, { signal })).json();

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const answer = await (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
  pageEvents.dispatchEvent(new Event("changed"));
  return answer;
}

/** Resolves after `ms`, or sooner if the page changes something or is looked at again. */
function pause(ms) {
  const over = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    pageEvents.addEventListener("changed", resolve, { signal: over.signal });
    document.addEventListener("visibilitychange", resolve, { signal: over.signal });
  }).then(() => over.abort());
}

export async function poll(path, ms, signal, show) {
  while (!signal.aborted) {
    const next = pause(ms);
    await get(path, signal).then(show, () => {}); // The shell tells of a lost server or key.
    await next;
  }
}

/** Shows a stream's frames in batches, from its start after each break. Throws if there is no such stream. */
export async function follow(path, signal, show) {
  while (!signal.aborted) {
    // A browser has six connections for all its tabs, so one that nobody sees gives its own back.
    const seen = new AbortController();
    document.addEventListener("visibilitychange", () => seen.abort(), { signal: seen.signal });
    if (!document.hidden) for await (const frames of batches(path, AbortSignal.any([signal, seen.signal]))) show(frames);
    seen.abort();
    await pause(RETRY_MS);
  }
}

async function* batches(path, signal) {
  try {
    const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    while (true) {
      const part = await reader.read();
      if (part.done) return;
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      yield lines.filter(Boolean).map((line) => JSON.parse(line));
    }
  } catch (error) {
    if (error.status === 404) throw error;
  }
}
