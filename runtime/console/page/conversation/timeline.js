// Each step of each turn on a line of time, with its tokens.

import { get } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { clock, count, day, duration, firstLine, speed, visible } from "../shared/format.js";
import { sections } from "../shared/sections.js";

const KINDS = { model: "Model", tool: "Tools", check: "Checks", user: "Waiting for you" };
const COLUMNS = ["Step", "When", "Time", "Read", "Cached", "Written", "Tok/s"];

export function timeline(signal) {
  return sections(h("div.empty", h("h2", "Nothing has happened yet")), (turn) => turn.end, (turn) => {
    const body = h("div");
    const { task, time } = turn.start;
    const began = Date.parse(time) / 1000;
    const refresh = () =>
      get(`sessions/${turn.session}/timeline`, signal).then(
        (found) => fill(body, chart(found)),
        (error) => fill(body, h("p.notice.bad", error.message)),
      );
    return { element: h("section.part", h("header", h("h2.clipped", firstLine(task)), h("span.muted", `${day(began)}, ${clock(began)}`)), body), refresh };
  });
}

function chart({ seconds, usage, steps }) {
  const share = (part) => `${(100 * part) / (seconds || 1)}%`;
  const figures = (used) => (used ? [count(used.new), count(used.cached), count(used.generated), speed(used).toFixed(1)] : ["", "", "", ""]);
  const cells = (time, used) => [duration(time), ...figures(used)].map((figure) => h("td", figure));
  const row = (step) =>
    h(
      "tr",
      h("th", { scope: "row", style: { paddingLeft: `${0.75 + step.depth}rem` } }, h("div.clipped", h(`span.${step.failed ? "bad" : ""}`, visible(step.name)), " ", h("span.muted", firstLine(step.text))), step.stopped && h("span.badge", "stopped")),
      h("td.track", h(`div.span.${step.kind}`, { style: { marginLeft: share(step.start), width: share(step.seconds) } })),
      cells(step.seconds, step.usage),
    );
  const spent = (kind) => steps.filter((step) => step.kind === kind && !step.depth).reduce((sum, step) => sum + step.seconds, 0);
  return [
    h(
      "div.card.scrolls",
      h(
        "table.timeline",
        h("thead", h("tr", COLUMNS.map((name) => h("th", name)))),
        h("tbody", steps.map(row)),
        h("tfoot", h("tr", h("th", "In all"), h("td"), cells(seconds, usage))),
      ),
    ),
    h("p.legend", Object.entries(KINDS).map(([kind, label]) => spent(kind) > 0 && h("span", h(`i.span.${kind}`), `${label} ${duration(spent(kind))}`))),
  ];
}
