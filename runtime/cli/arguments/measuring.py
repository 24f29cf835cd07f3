"""The command line of eval and bench."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from inhouse.runtime.cli.arguments.options import AsJson, Context, Endpoint, Engine, Model, Think

SECONDS = 180
HISTORY_SECONDS = 900
HISTORY_CASES = 20


class RunsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_completing = ctx.resilient_parsing and not args
        names_command = bool(args) and args[0] in (*self.commands, "--help")
        is_ours = is_completing or names_command
        return super().parse_args(ctx, args if is_ours else ["run", *args])


evaluation = typer.Typer(
    cls=RunsByDefault,
    help="Score a model on repository tasks: yours, or without CASES inhouse's own.\n\n"
    "inhouse eval CASES is short for inhouse eval run CASES. For its options, see: inhouse eval run --help",
)


def add_commands(app: typer.Typer) -> None:
    app.add_typer(evaluation, name="eval")
    app.command()(bench)


@evaluation.command()
def run(
    file: Annotated[
        Path | None, Argument(metavar="[CASES]", help="JSON Lines or TOML. Without it, inhouse's suite.")
    ] = None,
    from_history: Annotated[
        bool, Option("--from-history", help="Make the cases from this repository's commits that fixed a test.")
    ] = False,
    check: Annotated[
        str | None, Option(metavar="CMD", help="With --from-history, the test command. By default, the project's own.")
    ] = None,
    model: Model = None,
    only: Annotated[str, Option(metavar="ID,ID", help="Just these cases.")] = "",
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help=f"Just the first so many. From a history, {HISTORY_CASES}.")
    ] = None,
    timeout: Annotated[
        int | None,
        Option(
            min=1, max=10**6, metavar="SECONDS", help=f"For each case: {SECONDS}, or {HISTORY_SECONDS} from a history."
        ),
    ] = None,
    without: Annotated[list[str] | None, Option(metavar="AID", help="Switch off an aid or extra. Repeatable.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
    ] = None,
    command: Annotated[
        str | None, Option(metavar="CMD", help="Score another agent, which gets $TASK and $CHECK.")
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="For tables and plots.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the results. By default in ./eval-results, or beside a history's cases."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Drop the results that are there, and do not resume.")] = False,
    repos: Annotated[Path | None, Option(metavar="FOLDER", help="For SWE-bench: has clones as OWNER/NAME.")] = None,
    engine: Engine = None,
    context: Context = None,
    think: Think = None,
    endpoint: Endpoint = None,
    as_json: AsJson = False,
) -> None:
    """Run each case in a sandboxed scratch copy, and score it. The same command resumes.

    Example: inhouse eval --from-history --model qwen3.5-9b
    """
    from inhouse.hardware.errors import UsageProblem
    from inhouse.runtime.cli.commands import evaluation
    from inhouse.runtime.evals import cases

    if from_history and (file or repos):
        raise UsageProblem("--from-history makes its own cases.", "Leave out the file of cases and --repos.")
    if check is not None and not from_history:
        raise UsageProblem("--check is only for --from-history.", "In a file, give each case its own check.")
    if from_history:
        found, folder = evaluation.from_history(check, limit or HISTORY_CASES)
        stem = folder / "results"
    else:
        file = file or cases.SUITE
        found = cases.read(file, repos)
        stem = cases.RESULTS / cases.stem_of(file.stem)
    evaluation.run(
        cases.chosen(found, only.replace(",", " ").split(), limit),
        stem,
        {"model": model, "engine": engine, "context": context, "think": think, "endpoint": endpoint},
        assignments=assignments or [],
        without=without or [],
        command=command,
        label=label,
        timeout=timeout or (HISTORY_SECONDS if from_history else SECONDS),
        out=out,
        fresh=fresh,
        as_json=as_json,
    )


@evaluation.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="FOLDER...", help="Of results. The first is the baseline.")],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Write a report and a plot there.")] = None,
) -> None:
    """Compare runs case by case, and say whether the difference could be chance.

    Example: inhouse eval compare eval-results/*
    """
    from inhouse.runtime.cli.commands import evaluation

    evaluation.compare(folders, out)


@evaluation.command()
def judge(
    folders: Annotated[list[Path], Argument(metavar="FOLDER...", help="Of results.")],
    model: Model = None,
    think: Think = None,
    endpoint: Endpoint = None,
) -> None:
    """Have a model score how each run went, against a rubric.

    Example: inhouse eval judge eval-results/* --model qwen3.8-27b
    """
    from inhouse.runtime.cli.commands import evaluation

    evaluation.judge_runs(folders, {"model": model, "think": think, "endpoint": endpoint})


@evaluation.command()
def record(
    file: Annotated[Path, Argument(metavar="CASES", help="JSON Lines, to add to.")],
    session: Annotated[str | None, Argument(metavar="[ID]", help="By default, this folder's last session.")] = None,
    name: Annotated[str | None, Option("--id", metavar="NAME", help="For the case.")] = None,
    grade: Annotated[str | None, Option(metavar="CMD", help="Passes if it is solved. By default, the check.")] = None,
    answer: Annotated[str | None, Option(metavar="REGEX", help="What a right answer has in it.")] = None,
) -> None:
    """Turn a recorded session into a case.

    Example: inhouse eval record ~/cases/mine.jsonl
    """
    from inhouse.runtime.cli.commands import evaluation

    evaluation.record(file, session, {"id": name, "grade": grade, "answer": answer})


def bench(
    model: Model = None,
    tune: Annotated[bool, Option("--tune", help="Try threads, batches and speculation, and keep the best.")] = False,
    forget: Annotated[bool, Option("--forget", help="Drop what --tune kept, and measure nothing.")] = False,
    rounds: Annotated[int, Option(min=1, max=100, metavar="N", help="Each figure is the median of so many.")] = 3,
    engine: Engine = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's speed on this host, beside the bare engine's.

    Example: inhouse bench --model smollm2-1.7b --tune
    """
    from inhouse.runtime.cli.commands import bench

    flags = {"model": model, "engine": engine, "context": context}
    bench.bench(flags, rounds, tune=tune, forget=forget, as_json=as_json)
