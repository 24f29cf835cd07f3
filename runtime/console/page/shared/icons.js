// Line drawings on a grid of 24.

import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const PATHS = {
  alert: "M12 4 3 20h18zM12 10v4m0 3v.01",
  bash: "m5 7 5 5-5 5m8 0h6",
  bell: "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zM10 20h4",
  check: "m5 13 4 4L19 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "M6 6l12 12M18 6 6 18",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  folder: "M3 6h6l2 2h10v11H3z",
  fork: `${ring(7, 5, 2)}${ring(7, 19, 2)}${ring(17, 7, 2)}M7 7v10m10-8c0 5-10 2-10 8`,
  image: `M4 5h16v14H4zm0 12 5-5 4 4 3-3 4 4${ring(15.5, 9, 1)}`,
  info: `${ring(12, 12, 9)}M12 11v5m0-8v.01`,
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H10",
  memory: "M6 4h12v17l-6-4-6 4z",
  menu: "M4 7h16M4 12h16M4 17h16",
  models: "m12 3 8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  monitor: "M3 12h4l3-7 4 14 3-7h4",
  plus: "M12 5v14M5 12h14",
  pull: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  read: "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7m-7 4h5",
  search: `${ring(11, 11, 6)}M15.5 15.5 20 20`,
  send: "M12 19V5m-6 6 6-6 6 6",
  shield: "m12 3 8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z",
  stop: "M7 7h10v10H7z",
  theme: `${ring(12, 12, 8)}M12 4v16m0-11 5-3m-5 8 7.5-4.5M12 19l8-5`,
  think: "M9 18h6m-5 3h4M9 15c0-2-3-3-3-6.5a6 6 0 0 1 12 0c0 3.5-3 4.5-3 6.5z",
  todo: "m4 7 2 2 3-4m-5 12 2 2 3-4m4-8h7m-7 10h7",
  tool: "M4 8h9m4 0h3M4 16h3m4 0h9" + ring(15, 8, 2) + ring(9, 16, 2),
  undo: "M9 5 4 10l5 5m-5-5h10a5 5 0 0 1 0 10h-3",
};
const ALIKE = { write: "edit", find: "search", recall: "memory", remember: "memory", script: "bash", poll: "bash" };

export function icon(name) {
  const d = [name, ALIKE[name], "tool"].map((key) => PATHS[key]).find((path) => typeof path === "string");
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));
}
