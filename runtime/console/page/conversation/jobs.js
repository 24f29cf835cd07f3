// The conversation's background jobs that are running, such as a dev server.

import { action } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";

const OPENING = "Its page will run in your browser, outside the sandbox. Only the server's own machine can reach it.";

/** `run` carries out a slash command. */
export function jobs(running, run) {
  function row({ number, command, ports, urls }) {
    const button = (verb, label, title) =>
      h("button.quiet", { "data-key": `${verb} ${number}`, title, onclick: action(() => run(`/jobs ${verb} ${number}`)) }, label);
    return h(
      "li",
      h("span.badge", `Job ${number}`),
      h("p", command),
      urls.map((url) => h("a", { href: url, target: "_blank", rel: "noreferrer" }, new URL(url).host)),
      ports.length > urls.length && button("open", `Open port ${ports.join(", ")}`, OPENING),
      button("stop", "End job"),
    );
  }
  return running.length > 0 && h("ul.queued.jobs", { "aria-label": "Background jobs" }, running.map(row));
}
