"""Runs as tables in Markdown, and the files that are derived from a run's results."""

import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from inhouse.agent.workspace.disk import replace_file
from inhouse.runtime.evals.failures import WORDING
from inhouse.runtime.evals.reports import comparison, shareable
from inhouse.runtime.evals.reports.plot import plot
from inhouse.runtime.evals.results import Criterion, Result, Results, Run

UNKNOWN = "-"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table, padded so that it reads well on a terminal too."""
    cells = [[re.sub(r"[\\|<`\[]", r"\\\g<0>", " ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    head, *body = ([cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["-" * width for width in widths], *body))


def summary(runs: Sequence[Run]) -> str:
    """Return tables with a column for each run. Later runs are compared with the first."""
    columns = [_figures(run.results) for run in runs]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    known = [row for row in rows if set(row[1:]) != {UNKNOWN}]
    verdicts = (comparison.verdict(runs[0], run) for run in runs[1:])
    figures = table([["", *(run.setup.label for run in runs)], *known])
    return "\n\n".join(filter(None, [figures, _failure_counts(runs), judged_scores(runs), *verdicts]))


def write_report(folder: Path, runs: Sequence[Run]) -> None:
    by_id = [{result.id: result for result in run.results} for run in runs]
    rows = [[name, *(f"{each[name].verdict}, {each[name].seconds:.0f} s" for each in by_id)] for name in by_id[0]]
    cases = table([["Case", *(run.setup.label for run in runs)], *rows])
    parts = [summary(runs), "![Solved within a time](plot.svg)", cases, *map(_failed_cases, runs)]
    replace_file(folder / "report.md", ("\n\n".join(filter(None, parts)) + "\n").encode())
    replace_file(folder / "plot.svg", plot(runs).encode())


def write(results: Results) -> None:
    """Write the report, its shareable form, and the predictions as SWE-bench's harness reads them."""
    write_report(results.folder, [results.run])
    replace_file(results.folder / shareable.FILE, shareable.shareable(results.run).encode())
    lines = []
    for result in results.run.results:
        file = results.logs(result.id) / "patch.diff"
        patch = file.read_bytes().decode(errors="replace") if file.exists() else ""
        lines.append({"instance_id": result.id, "model_name_or_path": results.setup.label, "model_patch": patch})
    replace_file(results.folder / "predictions.jsonl", "".join(json.dumps(line) + "\n" for line in lines).encode())


def _failure_counts(runs: Sequence[Run]) -> str:
    rows = []
    for failure, wording in WORDING.items():
        counts = [sum(result.failure == failure for result in run.results) for run in runs]
        if any(counts):
            rows.append([wording.capitalize(), *map(str, counts)])
    return table([["Why runs failed", *(run.setup.label for run in runs)], *rows]) if rows else ""


def _failed_cases(run: Run) -> str:
    rows = [[result.id, result.why.capitalize(), result.detail] for result in run.results if result.failure]
    return table([[f"Failed for {run.setup.label}", "Why", "Detail"], *rows]) if rows else ""


def judged_scores(runs: Sequence[Run]) -> str:
    """Return the judge's mean scores as a table of their own, since they are opinions and not measurements."""
    columns = []
    for run in runs:
        judgements = [result.judgement for result in run.results if result.judgement]
        column = [", ".join(sorted({each.model for each in judgements})) or UNKNOWN, str(len(judgements))]
        for criterion in get_args(Criterion):
            scores = [each.scores[criterion] for each in judgements]
            column.append(f"{statistics.mean(scores):.1f}" if scores else UNKNOWN)
        columns.append([run.setup.label, *column])
    if not any(result.judgement for run in runs for result in run.results):
        return ""
    names = ["Model-judged, from 1 to 5", "Judge", "Runs judged", *map(str.capitalize, get_args(Criterion))]
    return table(list(zip(names, *columns, strict=True)))


def _figures(results: Sequence[Result]) -> dict[str, str]:
    def known(name: str) -> list[float]:
        return [value for result in results if (value := getattr(result.trajectory, name)) is not None]

    def total(name: str) -> str:
        return f"{sum(known(name)):,.0f}" if known(name) else UNKNOWN

    def share(name: str, whole: float) -> str:
        return f"{sum(known(name)) / whole:.1%}" if known(name) and whole else UNKNOWN

    graded = sum(each.solved is not None for each in results)
    solved = sum(bool(each.solved) for each in results)
    seconds = sum(each.seconds for each in results)
    read = sum(known("read"))
    firsts = known("first_token_seconds")
    timed = sum(each.seconds for each in results if each.trajectory.own_seconds is not None)
    return {
        "Solved": f"{solved} of {graded}" if graded else UNKNOWN,
        "95% interval": "{:.0%} to {:.0%}".format(*comparison.share_interval(solved, graded)) if graded else UNKNOWN,
        "Not graded": str(len(results) - graded or UNKNOWN),
        "False successes": str(sum(each.false_success for each in results)),
        "Said done, not solved": str(sum(each.status == 0 and each.solved is False for each in results)),
        "Out of time": str(sum(each.status is None for each in results)),
        "Steps": total("steps"),
        "Discarded replies": total("discarded"),
        "Malformed calls": total("malformed"),
        "Repeated calls": total("repeated"),
        "Tokens read": total("read"),
        "Tokens written": total("generated"),
        "Of prompts, cached": share("cached", read + sum(known("cached"))),
        "Of tokens read, read twice": share("reread", read),
        "Seconds": f"{seconds:,.0f}",
        "Seconds per solved case": f"{seconds / solved:,.1f}" if solved else UNKNOWN,
        "Seconds to the first token, median": f"{statistics.median(firsts):.2f}" if firsts else UNKNOWN,
        "Own share of the time": share("own_seconds", timed),
    }
