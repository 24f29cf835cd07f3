// The Markdown that models write. HTML stays text, and so do links and images, whose addresses could carry data away.

import { codeBlock } from "./code.js";
import { h } from "./dom.js";

const FENCE = /^(\s*)(`{3,}(?!.*`)|~{3,})\s*(\S*)/;
const HEADING = /^(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])( ?\1){2,}$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const UNDER_HEAD = /^(?=.*\|)(?=.*-)[-|: ]+$/;
const SPAN = /(`{1,3})([^\n]{1,500}?)\1|\*\*(\S[^\n]{0,500}?)\*\*(?!\*)|(?<![\w*])\*([^\s*][^*\n]{0,500})(?<!\s)\*(?![\w*])|\[([^\][\n]{1,200})\]\(([^\s)]{1,500})\)|~~(\S[^\n]{0,500}?)~~|\\([*_`|])/g;
const DEEPEST = 8;

export const markdown = (text) => h("div.prose", blocks(text.split(/\r?\n/), 0));

function inlinePart([, , code, strong, stressed, label, address, struck, escaped]) {
  if (escaped) return escaped;
  if (code) return h("code", code);
  if (strong) return h("strong", inline(strong));
  if (stressed) return h("em", stressed);
  if (struck) return h("s", inline(struck));
  return [inline(label), h("span.muted", ` (${address})`)];
}

function inline(text) {
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(SPAN)) {
    parts.push(text.slice(done, found.index), inlinePart(found));
    done = found.index + found[0].length;
  }
  return [parts, text.slice(done)];
}

function blocks(lines, depth) {
  if (depth > DEEPEST) return h("p", lines.join("\n"));
  const made = [];
  let at = 0;

  /** Takes the next line, and those after it that fit. */
  function take(fits) {
    const from = at++;
    while (at < lines.length && fits(lines[at])) at++;
    return lines.slice(from, at);
  }

  const startsTable = () => lines[at].includes("|") && UNDER_HEAD.test(lines[at + 1] ?? "");
  const isProse = (line) => line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line)) && !startsTable();

  for (let found; at < lines.length; ) {
    const line = lines[at];
    if (!line.trim()) {
      at++;
    } else if ((found = FENCE.exec(line))) {
      const [, indent, fence, language] = found;
      const closes = (text) => text.trim().startsWith(fence) && !text.trim().replaceAll(fence[0], "");
      const body = take((text) => !closes(text)).slice(1);
      made.push(codeBlock(body.map((text) => text.replace(new RegExp(`^ {0,${indent.length}}`), "")).join("\n"), language));
      at++;
    } else if ((found = HEADING.exec(line))) {
      made.push(h(`h${Math.min(6, found[1].length + 2)}`, inline(found[2])));
      at++;
    } else if (RULE.test(line)) {
      made.push(h("hr"));
      at++;
    } else if (QUOTE.test(line)) {
      made.push(h("blockquote", blocks(take((text) => QUOTE.test(text)).map((text) => text.replace(QUOTE, "")), depth + 1)));
    } else if ((found = ITEM.exec(line))) {
      const items = [];
      const indent = found[1].length;
      const first = parseInt(found[2]);
      const isSibling = (item) => item?.[1].length === indent && isNaN(parseInt(item[2])) === isNaN(first);
      while (isSibling((found = ITEM.exec(lines[at] ?? "")))) {
        const [head, ...rest] = take((text) => !text.trim() || text.search(/\S/) > indent);
        const margin = new RegExp(`^ {0,${found[0].length}}`);
        items.push(h("li", blocks([head.slice(found[0].length), ...rest.map((text) => text.replace(margin, ""))], depth + 1)));
      }
      made.push(isNaN(first) ? h("ul", items) : h("ol", { start: first }, items));
    } else if (startsTable()) {
      const [head, , ...rows] = take((text) => text.includes("|"));
      made.push(h("div.scrolls", h("table", row("th", head), rows.map((text) => row("td", text)))));
    } else {
      made.push(h("p", inline(take(isProse).join("\n"))));
    }
  }
  return made;
}

function row(tag, line) {
  const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  return h("tr", cells.map((cell) => h(tag, inline(cell.trim().replaceAll("\\|", "|")))));
}
