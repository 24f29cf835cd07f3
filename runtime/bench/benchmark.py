"""One model on this host, launched in one way after another and timed."""

import contextlib
import math
import os
import statistics
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.models.catalog import Entry
from inhouse.runtime.bench import bare, search, workloads
from inhouse.runtime.bench.workloads import Rate
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.evals.agents import Inhouse
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.evals.scratch import laid_out
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.backends import LocalBackend
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama.build import BENCH
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import Tuning

RUN_SECONDS = 600


@dataclass(frozen=True)
class Row:
    kind: str
    speculates: bool
    rate: Rate
    bare: float | None = None


@dataclass(frozen=True)
class Start:
    """Of whole runs on a warm engine. Each is None where no run gave it."""

    first_token_seconds: float | None
    own_seconds: float | None
    own_share: float | None


@dataclass(frozen=True)
class Benchmark:
    supplies: Provisioner
    choice: Entry
    rounds: int

    def plan(self, tuning: Tuning) -> Plan:
        return replace(self.supplies, tuning=tuning).chooser.launch(self.choice, 1)

    async def rows(self, tuning: Tuning) -> list[Row]:
        """The grammar is timed without speculation, which would hide its cost."""
        plan, plain = self.plan(tuning), replace(tuning, draft=0, draft_head=False)
        timed = await self._timed(plain, ("prompt", *workloads.REPLIES), "Timing without speculation")
        rows = [Row(kind, False, rate) for kind, rate in timed.items()]
        if plan != self.plan(plain):
            timed = await self._timed(tuning, ("text", "edit"), "Timing with speculation")
            rows += [Row(kind, True, rate) for kind, rate in timed.items()]
        # Prompts that differ by a few tokens share a depth, since llama-bench has to read each.
        depths = {row: round(row.rate.depth / 32) * 32 or 32 * (row.kind != "prompt") for row in rows}
        beside = self._bare(plan, sorted({*depths.values()} - {0}))
        return [replace(row, bare=beside.get(depths[row])) for row in rows]

    async def tuned(self) -> Tuning:
        async def seconds(tuning: Tuning) -> float:
            try:
                rates = await self._timed(tuning, tuple(search.STEP), f"Trying {described(self.plan(tuning))}")
            except Problem as problem:
                if tuning == Tuning():
                    raise
                self.supplies.progress.note(f"That does not work. {problem.cause}")
                return math.inf
            self.supplies.progress.note(f"  A step takes {search.step_seconds(rates):.2f} s.")
            return search.step_seconds(rates)

        return await search.best(self.plan, seconds)

    async def start(self, agent: Inhouse) -> Start:
        """The first run is not counted: it loads the engine and reads the fixed prompt."""
        attempts = []
        with self.supplies.progress.step("Timing whole runs") as advance, tempfile.TemporaryDirectory() as logs:
            for number in range(self.rounds + 1):
                task = f"Copy voyage.py to draft{number}.py."
                with laid_out(case := Case(id="errand", prompt=task, files={"voyage.py": workloads.FILE})) as scratch:
                    attempts.append(await agent.attempt(case, scratch.root, RUN_SECONDS, Path(logs)))
                advance((number + 1) / (self.rounds + 1))
        firsts = [each.trajectory.first_token_seconds for each in attempts[1:]]
        own = [(each.trajectory.own_seconds, each.seconds) for each in attempts[1:]]
        shares = [ours and ours / whole for ours, whole in own]
        return Start(_median(firsts), _median([ours for ours, _ in own]), _median(shares))

    async def _timed(self, tuning: Tuning, kinds: Sequence[str], title: str) -> dict[str, Rate]:
        async with self._loaded(tuning) as backend:
            with self.supplies.progress.step(title):
                length = self._prompt_tokens(self.plan(tuning))
                rates = {"prompt": await workloads.reading(backend, length, self.rounds)} if "prompt" in kinds else {}
                return rates | await workloads.writing(backend, [k for k in kinds if k != "prompt"], self.rounds)

    @contextlib.asynccontextmanager
    async def _loaded(self, tuning: Tuning) -> AsyncIterator[LocalBackend]:
        self._unload()
        async with backends.local(self.choice, replace(self.supplies, tuning=tuning)) as backend, backend.held():
            yield backend

    def _bare(self, plan: Plan, depths: Sequence[int]) -> dict[int, float]:
        """Only the llama-bench of the server's own build is a fair mark."""
        supplies, note = self.supplies, self.supplies.progress.note
        program = supplies.program(plan.engine).with_name(BENCH)
        if plan.engine != LLAMA_SERVER or not program.exists():
            note(f"There is no {BENCH} beside this engine, so inhouse's own figures stand alone.")
            return {}
        self._unload()
        try:
            with supplies.progress.step(f"Timing {BENCH}"):
                model = supplies.model(self.choice).path
                return bare.rates(program, model, plan, self._prompt_tokens(plan), depths, self.rounds)
        except Problem as problem:
            note(f"{problem.cause} {problem.remedy}")
            return {}

    def _unload(self) -> None:
        """The daemon would share an engine that is in use, whatever its options."""
        for daemon in ask_all(self.supplies.paths, "status"):
            if others := [pid for pid in daemon["commands"] if pid != os.getpid()]:
                cause = f"Another command (pid {others[0]}) is using an engine, which would spoil the figures."
                raise Problem(cause, "Run this again when that has ended.")
            for engine in daemon["engines"]:
                ask_all(self.supplies.paths, "stop", engine["model"])

    @staticmethod
    def _prompt_tokens(plan: Plan) -> int:
        return min(2048 if plan.cards else 512, plan.load.context // 2)


def described(plan: Plan) -> str:
    load = plan.load
    threads = f"{plan.threads} thread{'s' * (plan.threads > 1)}"
    if plan.engine != LLAMA_SERVER:
        return threads
    guesses = [f"drafts of {load.draft}"] * bool(load.draft) + ["the draft head"] * load.draft_head
    attention = f"flash attention {'on' if load.flash_attention else 'off'}"
    return f"{threads}, batches of {load.batch}, {attention}, {' and '.join(guesses) or 'no speculation'}"


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
