// A pane with a section for each turn, which the server works out. One is fetched again only when its turn has moved on.

import { add, h } from "./dom.js";

/** `make(turn)` gives { element, refresh }. `version(turn)` changes when it needs refreshing, and is false to leave it out. */
export function sections(empty, version, make) {
  const element = h("div.column.wide", empty);
  const made = new Map();
  return {
    element,
    show(turns) {
      for (const turn of turns.filter(version)) {
        if (!made.has(turn)) {
          made.set(turn, { ...make(turn), work: Promise.resolve() });
          add(element, made.get(turn).element);
        }
        const section = made.get(turn);
        if (section.version !== version(turn)) {
          section.version = version(turn);
          section.work = section.work.then(section.refresh);
        }
        empty.remove();
      }
    },
  };
}
