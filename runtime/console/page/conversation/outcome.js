// How a run ended: the harness's own word on the check and the files, whatever the model said.

import { fileDiff, rowsOf } from "../shared/diff.js";
import { action } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { count, duration, someOf, speed, describeState } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { redo } from "./undo.js";

const CHECKS = {
  passed: "The check passed.",
  failed: "The check fails.",
  not_run: "The check was not run after the last change.",
  unchecked: "No check was given.",
};
const SHOWN_FILES = 20;
const OPEN_LINES = 30;

export function cost(usage, seconds) {
  const parts = [duration(seconds), `${count(usage.new)} tokens read`, `${count(usage.cached)} cached`, `${count(usage.generated)} written`];
  return [...parts, speed(usage) && `${speed(usage).toFixed(1)} tok/s`].filter(Boolean).join(" · ");
}

export function outcome(start, end, isUndone) {
  if (isUndone) return undone(start);
  const { label, tone } = describeState(end.outcome);
  const doubts = end.changed_tests ?? [];
  const place = location.hash.split("/", 3).join("/"); // In a fork, that is not the conversation in which the turn began.
  const file = ({ path, kind, diff }) => {
    const rows = rowsOf(diff);
    return fileDiff(path, kind, rows, end.changes.length <= 3 && rows.length > 0 && rows.length <= OPEN_LINES);
  };
  const verdict = [end.outcome !== "interrupted" && end.reason, end.verified || CHECKS[end.check], !end.changes.length && "No file changed."];
  return h(
    "section.outcome",
    h("header", h(`strong.${doubts.length ? "warn" : tone}`, icon({ good: "check", bad: "alert" }[tone] ?? "stop"), label), h("span", verdict.filter(Boolean).join(" "))),
    doubts.length > 0 && h("p.notice.warn", `That rests on the run's changes to ${someOf(doubts)}.`),
    end.missing_from_commit?.length > 0 && h("p.notice.warn", `The check also needs what is not committed: ${someOf(end.missing_from_commit)}.`),
    (end.git ?? []).map((line) => h("p.notice", line)),
    end.unattributed?.length > 0 && h("p.notice", `Changed meanwhile, and not seen to be the run's doing: ${someOf(end.unattributed)}.`),
    end.set_aside?.length > 0 && h("p.notice.warn", `Made without permission, and moved out of the project: ${someOf(end.set_aside)}.`),
    end.changes.slice(0, SHOWN_FILES).map(file),
    h(
      "footer",
      h("a.muted", { href: `${place}/timeline` }, cost(end.usage, end.seconds)),
      end.changes.length > 0 && h("a", { href: `${place}/changes` }, end.changes.length > SHOWN_FILES ? `Review all ${count(end.changes.length)} files` : "Review or undo"),
    ),
  );
}

function undone({ session }) {
  const button = h("button", { onclick: action(() => redo(session)) }, "Redo");
  return h("section.outcome.undone", h("header", h("strong", icon("undo"), "Undone"), h("span", "This turn's changes have been taken back."), button));
}
