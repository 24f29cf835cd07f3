"""inhouse bench"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime.bench.benchmark import Benchmark, Row, RunTimings, described
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display.plan_view import where
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.evals.agents import InhouseAgent
from inhouse.runtime.evals.reports.report import UNKNOWN, table
from inhouse.runtime.provisioning import tunings
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import LLAMA_SERVER

FORMAT = 1
TITLES = {
    "prompt": "Reading a prompt",
    "text": "Free text",
    "block": "Code, under its grammar",
    "call": "A call, under its grammar",
    "edit": "An edit",
}


def bench(flags: Mapping[str, object], rounds: int, *, tune: bool, forget: bool, as_json: bool) -> None:
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    if settings.endpoint is not None:
        raise UsageProblem("inhouse bench measures local engines, and an endpoint is set.", "Take that setting away.")
    provisioner = Provisioner(paths, settings, host_for_planning(probe(), paths, settings), terminal)
    choice = provisioner.choose(settings.model)
    if forget:
        tunings.file_for(paths, provisioner.chooser.host, choice.name).unlink(missing_ok=True)
        terminal.note(f"No tuning is kept for {choice.name} now.")
        return
    if tune and provisioner.chooser.engine_of(choice) != LLAMA_SERVER:
        raise UsageProblem(f"Only {LLAMA_SERVER} can be tuned.", f"Leave out --tune, or add: --engine {LLAMA_SERVER}")
    provisioner.announce(choice, ask=not settings.model)
    choice = provisioner.obtain(choice)
    benchmark = Benchmark(provisioner, choice, rounds)
    if tune:
        winner = asyncio.run(benchmark.tuned())
        tunings.keep(tunings.file_for(paths, provisioner.chooser.host, choice.name), choice.name, winner)
        terminal.note(f"Kept for later launches: {described(benchmark.plan(winner))}.")
    tuning = provisioner.chooser.tuning(choice)
    plan = benchmark.plan(tuning)
    rows = asyncio.run(benchmark.rows(tuning))
    given = {key: str(value) for key, value in flags.items() if value is not None}
    start = asyncio.run(
        benchmark.start(InhouseAgent.given(paths, settings, given | {"model": settings.model or choice.name}))
    )
    if as_json:
        launch = {"model": choice.name, "engine": plan.engine, "threads": plan.threads, **asdict(plan.load)}
        print(json.dumps({"format": FORMAT, **launch, "rows": list(map(asdict, rows)), **asdict(start)}, indent=2))
        return
    terminal.result(f"{choice.name} on {plan.engine}, {where(plan)}: {described(plan)}", "bold")
    terminal.result(table([["", "Tokens", "Depth", "A second", "llama-bench", "Ratio"], *map(_cells, rows)]))
    for line in _remarks(rows, start, is_warm=settings.daemon):
        terminal.result(line)


def _cells(row: Row) -> list[str]:
    ours = row.rate.per_second
    title = TITLES[row.kind]
    if row.speculates:
        title += ", with speculation"
    speeds = (f"{speed:,.1f}" if speed else UNKNOWN for speed in (ours, row.bare))
    ratio = f"{ours / row.bare:.2f}" if ours and row.bare else UNKNOWN
    return [title, str(row.rate.tokens), str(row.rate.depth), *speeds, ratio]


def _remarks(rows: Sequence[Row], start: RunTimings, *, is_warm: bool) -> list[str]:
    plain = {row.kind: row.rate for row in rows if not row.speculates}
    prompt = plain["prompt"]
    text = plain["text"].per_second
    constrained = [speed for speed in (plain["block"].per_second, plain["call"].per_second) if speed]
    lines = []
    if text and constrained:
        lines.append(f"Under a grammar, decoding keeps at least {min(constrained) / text:.0%} of free text's speed.")
    if prompt.per_second:
        lines.append(f"The first token after {prompt.tokens} new ones takes {prompt.tokens / prompt.per_second:.2f} s.")
    if start.first_token_seconds is not None:
        engine = "a warm engine" if is_warm else "an engine that it starts"
        lines.append(f"inhouse run, on {engine}, has its first token after {start.first_token_seconds:.2f} s.")
    if start.own_seconds is not None and start.own_share is not None:
        lines.append(f"Its own time is {start.own_seconds:.2f} s, which is {start.own_share:.0%} of so short a run.")
    return lines
