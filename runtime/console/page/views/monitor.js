// Plots of the machine's memory and of the model's speed.

import { poll } from "../shared/api.js";
import { fill, h, select } from "../shared/dom.js";
import { bytes, count, speed } from "../shared/format.js";
import { plot, roundedUp } from "../shared/plot.js";
import { header } from "../shared/sidebar.js";

const SPANS = [["300", "Last 5 minutes"], ["900", "Last 15 minutes"], ["3600", "Last hour"]];
const LEAST_READ = 32; // The time to read fewer tokens is mostly overhead.

export function monitor({ signal }) {
  const page = h("div.column.wide.plots");
  const span = select({ "aria-label": "Period", onchange: draw }, SPANS, "900");
  let readings;

  function draw() {
    const { now: to, memory, replies } = readings;
    const lately = (all) => all.filter(({ at }) => at >= to - span.value);
    const from = Math.min(to - 60, lately(memory)[0]?.at ?? to, lately(replies)[0]?.at ?? to);
    const series = (name, all, value) => ({ name, points: lately(all).map((each) => [each.at, value(each)]) });
    const sizes = (title, top, ...all) => plot({ title, series: all, from, to, top, format: bytes, isJoined: true, empty: "Taking the first reading…" });
    const rates = (title, one) => {
      const top = roundedUp(Math.max(1, ...one.points.map(([, value]) => value)));
      const format = (value) => `${value < 100 ? +value.toFixed(1) : count(value)} tok/s`;
      return plot({ title, series: [one], from, to, top, format, empty: "No reply in this period." });
    };
    fill(
      page,
      sizes("Memory", memory.at(-1)?.total, series("In use", memory, (each) => each.used), series("Engines, with mapped weights", memory, (each) => each.engines)),
      memory.at(-1)?.cards.map((card, at) => sizes(card.name, card.total, series("In use", memory.filter((each) => each.cards[at]), (each) => each.cards[at].used))),
      rates("Speed of writing", series("Last reply", replies.filter(speed), speed)),
      rates("Speed of reading", series("Last prompt", replies.filter((each) => each.new >= LEAST_READ && each.prompt_seconds), (each) => each.new / each.prompt_seconds)),
    );
  }

  poll("readings", 2500, signal, (found) => {
    readings = found;
    draw();
  });
  return { element: [header(h("h1.title", "Monitor"), span), h("div.scroller", page)] };
}
