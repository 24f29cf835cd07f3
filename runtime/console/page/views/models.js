// The models that are here and those that can be pulled, with how each would run on this machine.

import { get, poll, post } from "../shared/api.js";
import { action, choose, toast } from "../shared/dialogs.js";
import { fill, h, redrawing } from "../shared/dom.js";
import { bytes, count } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { header } from "../shared/sidebar.js";

export function models({ signal }) {
  const progress = h("div");
  const here = h("ul.card.rows");
  const offered = h("ul.card.rows");
  const name = h("input", { type: "search", placeholder: "Filter, or name a hub repository", "aria-label": "Model", autocapitalize: "off", required: true, oninput: draw });
  const loading = new Set();
  let rows = null;
  let activity = { engines: [], download: null };

  const drawHere = redrawing(here, (each) => each.map(([row, engine]) => item(row, engine, row.usable && switchFor(row.name, engine))));
  const drawOffered = redrawing(offered, (each) => each.map((row) => item(row, null, button(row.name, [icon("pull"), "Pull"], () => pull(row.name, row)))));
  const drawProgress = redrawing(progress, (download) => download && downloading(download));

  function draw() {
    const isHere = (row) => row.stored || row.usable || row.path;
    const engineOf = (row) => activity.engines.find((engine) => engine.model === row.name) ?? (loading.has(row.name) ? { state: "waiting" } : null);
    const brief = (engine) => engine && { state: engine.state, context: engine.context, memory: engine.memory, isCut: engine.steps_down > 0 };
    drawProgress(activity.download);
    if (!rows) return;
    drawHere(rows.filter(isHere).map((row) => [row, brief(engineOf(row))]));
    drawOffered(rows.filter((row) => !isHere(row) && row.name.includes(name.value.trim().toLowerCase())));
  }

  function switchFor(model, engine) {
    if (engine?.state === "waiting") return h("span.spinner");
    if (engine?.state === "loading") return [h("span.spinner"), button(model, "Cancel", () => post("models/unload", { model }))];
    if (!engine) return button(model, "Load", () => load(model), "primary");
    return button(model, "Unload", async () => {
      await post("models/unload", { model });
      if (engine.state === "in use") toast(`${model} is in use, and is unloaded when that ends.`);
    });
  }

  async function load(model) {
    loading.add(model);
    draw();
    try {
      await post("models/load", { model });
      activity = await get("models/activity", signal);
    } finally {
      loading.delete(model);
      draw();
    }
  }

  function list() {
    get("models", signal).then(
      (found) => {
        rows = found.models;
        draw();
      },
      (error) => fill(here, h("li.bad", error.message)),
    );
  }

  poll("models/activity", 1000, signal, (now) => {
    if (now.download?.state === "done" && JSON.stringify(now.download) !== JSON.stringify(activity.download)) list();
    activity = now;
    draw();
  });
  fill(here, h("li.muted", "Working out what fits…"));
  list();
  const form = h("form.actions", { onsubmit: action(() => pull(name.value.trim())) }, name, h("button", "Pull by name"));
  const page = h("div.column", progress, h("section.part", h("header", h("h2", "On this machine")), here), h("section.part", h("header", h("h2", "Catalog"), form), offered));
  return { element: [header(h("h1.title", "Models")), h("div.scroller", page)] };
}

const button = (key, label, work, style = "") => h(`button.${style}`, { "data-key": key, onclick: action(work) }, label);

async function pull(model, row) {
  const facts = row ? `It takes ${bytes(row.size)}. On this machine: ${row.verdict}.` : "It is downloaded from the hub.";
  if (!(await choose(`Pull ${model}?`, h("p", facts), [["yes", "Pull", "primary"]]))) return;
  await post("models/pull", { model });
  document.querySelector(".scroller").scrollTo(0, 0);
}

function item(row, engine, control) {
  const taken = engine?.memory && bytes(Object.values(engine.memory).reduce((sum, size) => sum + size, 0));
  const facts = [row.size > 0 && bytes(row.size), taken ? `planned for ${taken} with ${count(engine.context)} tokens` : row.verdict];
  return h(
    "li",
    h(
      "div.about",
      h("p", h("strong", row.name), " ", engine && h("span.badge.good", { waiting: "waiting", loading: "loading", "in use": "in use" }[engine.state] ?? "loaded")),
      h(`small.${row.placement === "does not fit" ? "warn" : "muted"}`, facts.filter(Boolean).join(" · ")),
      engine?.isCut && h("p.warn.small", `Memory ran out while it was loading, so it has less than was planned, with ${count(engine.context)} tokens. The next load tries the whole plan again.`),
      row.fault && h("p.bad.small", row.fault),
    ),
    control,
  );
}

function downloading({ model, state, text, share, notes }) {
  const isRunning = state === "running";
  const words = isRunning && share ? `${text}: ${Math.floor(share * 100)}%` : text;
  return h(
    "ul.card.rows",
    { "aria-label": "Pull" },
    h(
      "li",
      h(
        "div.about",
        h("p", h("strong", model)),
        h(`small.note.${{ failed: "bad", done: "good" }[state] ?? "muted"}`, words),
        isRunning && h("progress", { max: 1, value: share || null }),
        notes.map((note) => h("p.note.small.muted", note)),
      ),
      isRunning ? button("pull", "Stop", () => post("models/pull/stop")) : state !== "done" && button("pull", "Retry", () => post("models/pull", { model })),
    ),
  );
}
