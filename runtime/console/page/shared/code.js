// Code and output, in a box. The colours go by shapes that most languages share.

import { toast } from "./dialogs.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

const WORDS =
  "and as async await break case catch class const continue def do done elif else enum except export false False fi " +
  "finally fn for from func function if impl import in is let match new nil None not null or pub raise return self " +
  "struct switch then this throw true True try type var while with yield";
const TOKEN = new RegExp(
  String.raw`((?<!\S)(?:#|//) .*)|("(?:[^"\\\n]|\\.){0,300}"|(?<![\w]{2})'(?:[^'\\\n]|\\.){0,300}')|(\b\d[\d.]*\b)|\b(${WORDS.replaceAll(" ", "|")})\b`,
  "g",
);
const KINDS = ["comment", "string", "number", "word"];
const MOST_COLOURED = 20_000;

export function coloured(text) {
  if (text.length > MOST_COLOURED) return text;
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(TOKEN)) {
    parts.push(text.slice(done, found.index), h(`span.${KINDS[found.slice(1).findIndex(Boolean)]}`, found[0]));
    done = found.index + found[0].length;
  }
  return [parts, text.slice(done)];
}

export function codeBlock(text, language) {
  const onclick = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  // Without TLS, only the loopback has a clipboard.
  const copy = navigator.clipboard && h("button.quiet.square", { onclick, "aria-label": "Copy", title: "Copy" }, icon("copy"));
  return h("div.listing", h("pre.code", language ? coloured(text) : text), copy);
}

/** Shows a program's output, less its terminal's colours. */
export const output = (text) => h("pre.code.output", text.replace(/\x1b\[[\d;]*m/g, "").trimEnd());
