"""One test of a host, from its probe to its report."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry, catalog
from inhouse.runtime.bench.selftest.engine_checks import EngineChecks
from inhouse.runtime.bench.selftest.report import CheckRecord, Finding, HostReport, anonymous, judged
from inhouse.runtime.bench.selftest.sandbox_check import sandbox
from inhouse.runtime.display.plan_view import where
from inhouse.runtime.provisioning.launching import Prepared, prepare
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.launch import loaded


class HostTest:
    def __init__(self, provisioner: Provisioner, choice: Entry, show: Callable[[str, Finding], None]) -> None:
        """`choice` must be stored. `show` is given each check's name and finding as soon as that is known."""
        self._provisioner = provisioner
        self._choice = choice
        self._show = show
        self._checks: dict[str, CheckRecord] = {}

    async def run(self) -> HostReport:
        provisioner = self._provisioner
        ready = prepare(self._choice, provisioner)
        plan = ready.plan
        host, unseen = provisioner.reachable(plan.engine)
        cards = " and ".join(f"the {gpu.name}" for gpu in host.gpus) or "no GPU"
        self._keep("probe", judged(not unseen, unseen or f"{plan.engine} sees {cards}."))
        await self._check("sandbox", partial(sandbox, provisioner.paths))
        await self._check_engine(ready)
        return HostReport(
            format=1,
            version=version("inhouse"),
            host=anonymous(host),
            model=self._choice.name if catalog().get(self._choice.name) == self._choice else "",
            geometry=provisioner.chooser.geometry_for_launch(self._choice),
            engine=plan.engine,
            load=plan.load,
            devices=[card.gpu.device for card in plan.cards],
            experts_in_ram=plan.experts_in_ram,
            checks=self._checks,
        )

    async def _check_engine(self, ready: Prepared) -> None:
        """Load the model just as it was planned, with no step down, and check it. No saved prompt is used."""
        plan = ready.plan
        before = probe()
        started = time.perf_counter()
        async with contextlib.AsyncExitStack() as stack:
            try:
                engine = await stack.enter_async_context(loaded(replace(ready.launch, saving=None)))
            except Problem as problem:
                self._keep("load", _failure(problem))
                return
            seconds = time.perf_counter() - started
            detail = f"{ready.name} runs {where(plan)} with {plan.load.context:,} tokens, after {seconds:.1f} s."
            self._keep("load", judged(True, detail, seconds=seconds))
            for name, check in EngineChecks(engine, ready.file, plan, before, probe).by_name().items():
                await self._check(name, check)

    async def _check(self, name: str, check: Callable[[], Awaitable[Finding]]) -> None:
        try:
            self._keep(name, await check())
        except Problem as problem:
            self._keep(name, _failure(problem))

    def _keep(self, name: str, finding: Finding) -> None:
        figures = {key: round(value, 2) for key, value in finding.figures.items()}
        self._checks[name] = CheckRecord(finding.outcome, figures)
        self._show(name, finding)


def _failure(problem: Problem) -> Finding:
    return Finding("failed", f"{problem.cause} {problem.remedy}")
