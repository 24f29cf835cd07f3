// A plot of values over time. Its marks are placed in percentages, so it fits any width with its text unscaled.

import { h, svg } from "./dom.js";

const moment = (at) => new Date(at * 1000).toLocaleTimeString();

/** Returns a round number that holds `value`, and whose half is round too. */
export function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((times) => times * power).find((top) => top >= value);
}

/** A series is { name, points }, and a point [time, value]. Readings are joined by lines, and single events are not. */
export function plot({ title, series, from, to, top, format, isJoined, empty }) {
  const x = (at) => (100 * (at - from)) / (to - from);
  const y = (value) => 100 - (100 * value) / top;
  const marks = ({ points }, at) => {
    const path = points.map(([time, value]) => `${x(time)},${y(value)}`);
    const dot = ([time, value]) => svg("circle", { cx: `${x(time)}%`, cy: `${y(value)}%`, r: 3.5 }, svg("title", `${format(value)} at ${moment(time)}`));
    const area = () => svg("polygon", { points: [`${x(points[0][0])},100`, ...path, `${x(points.at(-1)[0])},100`].join(" ") });
    const line = isJoined && points.length > 1 && svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, area(), svg("polyline", { points: path.join(" ") }));
    return svg(`g.series-${at}`, line, (isJoined ? points.slice(-1) : points).map(dot));
  };
  const latest = ({ name, points }, at) => points.length > 0 && h("span", h(`i.series-${at}`), `${name} `, h("strong", format(points.at(-1)[1])));
  const grid = [0, 50, 100].map((share) => svg("line", { x1: 0, x2: "100%", y1: `${share}%`, y2: `${share}%` }));
  const isEmpty = series.every(({ points }) => !points.length);
  return h(
    "figure.card.plot",
    h("figcaption", h("h2", title), h("p.legend", series.map(latest))),
    isEmpty
      ? h("p.muted.blank", empty)
      : h(
          "div.axes",
          h("div.values", [top, top / 2, 0].map((value) => h("span", format(value)))),
          svg("svg.marks", { role: "img", "aria-label": title }, grid, series.map(marks)),
          h("div.times", [from, to].map((at) => h("span", moment(at)))),
        ),
  );
}
