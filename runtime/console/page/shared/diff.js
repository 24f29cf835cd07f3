// A patch as files, each with its numbered lines.

import { coloured } from "./code.js";
import { fold, h } from "./dom.js";
import { oneLine, visible } from "./format.js";

const HUNK = /^@@ -(\d+)\S* \+(\d+)/;
const STYLES = { "+": "added", "-": "removed" };
const OPEN_LINES = 400;

/** Returns the file's name, which the header has twice. An unusual one is in quotes, with some bytes in octal. */
function nameIn(header) {
  const name = header.slice(0, (header.length - 1) / 2);
  if (!name.startsWith('"')) return name.slice(2);
  const decoded = (run) => new TextDecoder().decode(Uint8Array.from(run.split("\\").slice(1), (octal) => parseInt(octal, 8)));
  return name.slice(3, -1).replace(/(\\\d{3})+/g, decoded);
}

/** Returns the rows of one file's patch. A row is [sign, text, old number, new number]. */
export function rowsOf(patch) {
  const rows = [];
  let old = null;
  let now = null;
  for (const line of patch.split("\n").filter(Boolean)) {
    const hunk = HUNK.exec(line);
    const sign = line[0];
    if (hunk) {
      if (old !== null) rows.push(["", "⋯"]);
      old = Number(hunk[1]);
      now = Number(hunk[2]);
    } else if (old !== null && sign !== "\\") {
      rows.push([sign, line.slice(1), sign === "+" ? null : old, sign === "-" ? null : now]);
      if (sign !== "+") old++;
      if (sign !== "-") now++;
    } else if (line.startsWith("Files ")) {
      rows.push(["", "It is binary or too large to compare."]);
    } else if (/^(\\|(old|new) mode)/.test(line)) {
      rows.push(["", line.replace(/^\\ /, "")]);
    }
  }
  return rows;
}

/** Returns the rows that would replace one text with another. */
export function replacing(old, now) {
  const rows = (sign, text) => (text ? text.replace(/\n$/, "").split("\n").map((line) => [sign, line]) : []);
  return [...rows("-", old), ...rows("+", now)];
}

export function diffLines(rows) {
  const isNumbered = rows.some(([, , old, now]) => old || now);
  const line = ([sign, text, old, now]) =>
    h(
      `div.line.${sign ? (STYLES[sign] ?? "") : "gap"}`,
      isNumbered && [h("span.at", old || ""), h("span.at", now || "")],
      h("span.sign", sign),
      h("span.text", sign ? coloured(visible(text.replace(/\r$/, ""))) : text),
    );
  return h("div.diff", rows.map(line));
}

export function fileDiff(name, kind, rows, isOpen = rows.length <= OPEN_LINES) {
  const [added, removed] = ["+", "-"].map((sign) => rows.filter(([each]) => each === sign).length);
  const tally = h("span.tally", added > 0 && h("span.good", `+${added}`), removed > 0 && h("span.bad", `−${removed}`));
  const summary = [h("span.name", oneLine(name)), kind !== "modified" && h("span.badge", kind), tally];
  return fold(".file", summary, () => diffLines(rows.length ? rows : [["", "There are no lines to show."]]), isOpen);
}

export function patchView(patch) {
  return `\n${patch}`.split("\ndiff --git ").slice(1).map((part) => {
    const [header, mode = ""] = part.split("\n", 2);
    let kind = "modified";
    if (mode.startsWith("new file")) kind = "added";
    else if (mode.startsWith("deleted file")) kind = "deleted";
    return fileDiff(nameIn(header), kind, rowsOf(part.slice(header.length)));
  });
}
