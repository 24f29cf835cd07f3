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
from inhouse.runtime.display.terminal import counted
from inhouse.runtime.evals.agents import InhouseAgent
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
class RunTimings:
    """The timings of whole runs on a warm engine. Each is None where no run gave it."""

    first_token_seconds: float | None
    own_seconds: float | None
    own_share: float | None


@dataclass(frozen=True)
class Benchmark:
    provisioner: Provisioner
    choice: Entry
    rounds: int

    def plan(self, tuning: Tuning) -> Plan:
        return replace(self.provisioner, tuning=tuning).chooser.launch(self.choice, 1)

    async def rows(self, tuning: Tuning) -> list[Row]:
        """Time each kind of work. The grammar is timed without speculation, which would hide its cost."""
        plan = self.plan(tuning)
        plain = tuning.without_speculation()
        timed = await self._timed(plain, ("prompt", *workloads.REPLIES), "Timing without speculation")
        rows = [Row(kind, False, rate) for kind, rate in timed.items()]
        if plan != self.plan(plain):
            timed = await self._timed(tuning, ("text", "edit"), "Timing with speculation")
            rows += [Row(kind, True, rate) for kind, rate in timed.items()]
        # Prompts that differ by a few tokens share a depth, since llama-bench has to read each.
        depths = {row: _rounded_depth(row) for row in rows}
        beside = self._bare(plan, sorted({*depths.values()} - {0}))
        return [replace(row, bare=beside.get(depths[row])) for row in rows]

    async def tuned(self) -> Tuning:
        async def seconds(tuning: Tuning, depth: int = 0) -> float:
            title = f"Trying {described(self.plan(tuning))}"
            if depth:
                title += f", after {depth:,} tokens"
            try:
                rates = await self._timed(tuning, tuple(search.STEP), title, depth)
            except Problem as problem:
                if tuning == Tuning():
                    raise
                self.provisioner.progress.note(f"That does not work. {problem.cause}")
                return math.inf
            self.provisioner.progress.note(f"  A step takes {search.step_seconds(rates):.2f} s.")
            return search.step_seconds(rates)

        if self.choice.drafter and not self.provisioner.library.drafter_of(self.choice):
            self.provisioner.progress.note(f"To try its drafter too, first run: inhouse pull {self.choice.drafter}")
        return await search.with_best_drafting(await search.best(self.plan, seconds), self.plan, seconds)

    async def start(self, agent: InhouseAgent) -> RunTimings:
        """Time whole runs. The first is not counted, since it loads the engine and reads the fixed prompt."""
        attempts = []
        with self.provisioner.progress.step("Timing whole runs") as advance, tempfile.TemporaryDirectory() as logs:
            for number in range(self.rounds + 1):
                task = f"Copy voyage.py to draft{number}.py."
                case = Case(id="errand", prompt=task, files={"voyage.py": workloads.FILE})
                with laid_out(case) as scratch:
                    attempts.append(await agent.attempt(case, scratch, RUN_SECONDS, Path(logs)))
                advance((number + 1) / (self.rounds + 1))
        firsts = [each.trajectory.first_token_seconds for each in attempts[1:]]
        own = [(each.trajectory.own_seconds, each.seconds) for each in attempts[1:]]
        shares = [None if ours is None else ours / whole for ours, whole in own]
        return RunTimings(_median(firsts), _median([ours for ours, _ in own]), _median(shares))

    async def _timed(self, tuning: Tuning, kinds: Sequence[str], title: str, depth: int = 0) -> dict[str, Rate]:
        async with self._loaded(tuning) as backend:
            with self.provisioner.progress.step(title):
                length = self._prompt_tokens(self.plan(tuning))
                rates = {"prompt": await workloads.reading(backend, length, self.rounds)} if "prompt" in kinds else {}
                replies = [kind for kind in kinds if kind != "prompt"]
                return rates | await workloads.writing(backend, replies, self.rounds, depth)

    @contextlib.asynccontextmanager
    async def _loaded(self, tuning: Tuning) -> AsyncIterator[LocalBackend]:
        self._unload()
        async with backends.local(self.choice, replace(self.provisioner, tuning=tuning)) as backend, backend.held():
            yield backend

    def _bare(self, plan: Plan, depths: Sequence[int]) -> dict[int, float]:
        """Time the bare engine. Only the llama-bench of the server's own build is a fair comparison."""
        provisioner = self.provisioner
        note = provisioner.progress.note
        program = provisioner.program(plan.engine).with_name(BENCH)
        if plan.engine != LLAMA_SERVER or not program.exists():
            note(f"There is no {BENCH} beside this engine, so inhouse's own figures stand alone.")
            return {}
        self._unload()
        try:
            with provisioner.progress.step(f"Timing {BENCH}"):
                model = provisioner.model(self.choice).path
                return bare.rates(program, model, plan, self._prompt_tokens(plan), depths, self.rounds)
        except Problem as problem:
            note(f"{problem.cause} {problem.remedy}")
            return {}

    def _unload(self) -> None:
        """Unload every engine, since the daemon would share one that is in use, whatever its options."""
        for daemon in ask_all(self.provisioner.paths, "status"):
            if others := [pid for pid in daemon["commands"] if pid != os.getpid()]:
                cause = f"Another command (pid {others[0]}) is using an engine, which would spoil the figures."
                raise Problem(cause, "Run this again when that has ended.")
            for engine in daemon["engines"]:
                ask_all(self.provisioner.paths, "stop", engine["model"])

    @staticmethod
    def _prompt_tokens(plan: Plan) -> int:
        return min(2048 if plan.cards else 512, plan.load.context // 2)


def described(plan: Plan) -> str:
    load = plan.load
    threads = counted(plan.threads, "thread")
    if plan.engine != LLAMA_SERVER:
        return threads
    guesses = []
    if load.draft:
        guesses.append(f"drafts of {load.draft}")
    if load.draft_head:
        guesses.append("the draft head")
    if load.drafter:
        guesses.append("the drafter")
    attention = f"flash attention {'on' if load.flash_attention else 'off'}"
    text = f"{threads}, batches of {load.batch}, {attention}, {' and '.join(guesses) or 'no speculation'}"
    return f"{text}, a cache of experts" if plan.expert_cache else text


def _rounded_depth(row: Row) -> int:
    """Return the row's depth to the nearest 32 tokens. Only a prompt's can be 0."""
    depth = round(row.rate.depth / 32) * 32
    return depth if row.kind == "prompt" else max(depth, 32)


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
