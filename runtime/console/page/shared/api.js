// Calls to the server, with the key. No cookie holds it, so no other page can have the browser send it.

const KEY = "inhouse.key";
const RETRY_MS = 1500;
const SILENCE_MS = 20_000;
const STORES = [sessionStorage, localStorage];

/** A key that is offered stays in this tab until the server has taken it, so a wrong one signs no other tab out. */
let offered = null;

export const key = {
  get: () => offered?.value ?? sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  offer(value, isLasting) {
    offered = { value, isLasting };
  },
  forget: () => STORES.forEach((store) => store.removeItem(KEY)),
};

function keyAccepted(value) {
  if (offered?.value !== value) return;
  sessionStorage.removeItem(KEY);
  (offered.isLasting ? localStorage : sessionStorage).setItem(KEY, value);
  offered = null;
}

function keyRefused(value) {
  if (value !== key.get()) return; // Another has been given since the request was made.
  offered = null;
  for (const store of STORES) if (store.getItem(KEY) === value) store.removeItem(KEY);
  pageEvents.dispatchEvent(new Event("locked"));
}

/** Tells of "locked", "offline" and "online", and of "changed" after the page has changed something, or seen a run change. */
export const pageEvents = new EventTarget();

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function noAnswer() {
  pageEvents.dispatchEvent(new Event("offline"));
  return new Refusal("The server does not answer. Check that inhouse serve is running.", 0);
}

async function request(path, { headers, ...options }) {
  const used = key.get();
  // A header holds bytes, and the server compares them with the key's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(used ?? ""));
  let response;
  try {
    response = await fetch(`console/api/${path}`, { ...options, headers: { ...headers, "X-Api-Key": bytes } });
  } catch (error) {
    throw error.name === "AbortError" ? error : noAnswer();
  }
  const refusal = response.ok ? null : (await response.json().catch(() => null))?.error;
  if (response.status >= 502 && !refusal) throw noAnswer(); // A proxy says so.
  pageEvents.dispatchEvent(new Event("online"));
  if (response.status === 401) keyRefused(used);
  if (!response.ok) throw new Refusal(refusal?.message ?? `The server answered with status ${response.status}.`, response.status);
  keyAccepted(used);
  return response;
}

/** Asks until the server answers, so that a view which was opened without it fills when it is back. */
export async function get(path, signal) {
  while (true) {
    try {
      return await (await request(path, { signal })).json();
    } catch (error) {
      if (error.status !== 0 || signal.aborted) throw error;
      await pause(RETRY_MS);
    }
  }
}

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
    const patience = AbortSignal.any([signal, AbortSignal.timeout(SILENCE_MS)]); // A dead tunnel gives no error.
    await get(path, patience).then(show, () => {}); // The shell tells of a lost server or key.
    await next;
  }
}

/** Shows a stream's frames in batches, from its start after each break. Throws if there is no such stream. */
export async function follow(path, signal, show) {
  while (!signal.aborted) {
    // A browser has six connections for all its tabs, so one that nobody sees gives its own back.
    const seen = new AbortController();
    document.addEventListener("visibilitychange", () => seen.abort(), { signal: seen.signal });
    pageEvents.addEventListener("offline", () => seen.abort(), { signal: seen.signal });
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
