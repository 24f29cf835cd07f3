// A tool call: in a line, and in full.

import { diffLines, replacing } from "../shared/diff.js";
import { h } from "../shared/dom.js";
import { firstLine, visible } from "../shared/format.js";

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function subject({ arguments: given }) {
  return firstLine(asText(given.command ?? given.pattern ?? given.path ?? Object.values(given)[0] ?? ""));
}

/** Shows every argument in full, since this is what the user approves. `but` names one that is shown elsewhere. */
export function argumentsOf({ name, arguments: given }, but) {
  const change = { edit: ["old", "new"], write: [null, "content"] }[name];
  const isChange = Array.isArray(change) && change.every((key) => !key || typeof given[key] === "string");
  const others = Object.entries(given).filter(([key, value]) => !(isChange && change.includes(key)) && value !== but);
  return [
    others.length > 0 && h("dl.arguments", others.map(([key, value]) => [h("dt", visible(key)), h("dd", visible(asText(value)))])),
    isChange && diffLines(replacing(change[0] && given[change[0]], given[change[1]])),
  ];
}
