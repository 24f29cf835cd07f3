"""inhouse eval"""

import asyncio
import contextlib
import functools
import hashlib
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.models.profile import CAPABLE, Aid, Extra, Profile
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.rules import with_rules, workspace_at
from inhouse.runtime.config.settings import Settings, load, require_known, to_keep
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.evals import agents, cases, judge, recording, results, scoring
from inhouse.runtime.evals.history import mining
from inhouse.runtime.evals.reports import comparison, report, shareable
from inhouse.runtime.evals.scratch import Scratch
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import history


def run(
    wanted: Sequence[cases.Case],
    stem: Path,
    flags: Mapping[str, object],
    *,
    assignments: Sequence[str],
    without: Sequence[str],
    command: str | None,
    label: str | None,
    timeout: float,
    out: Path | None,
    fresh: bool,
    as_json: bool,
) -> None:
    """Score the cases. Without `out`, the results go into a folder whose path begins with `stem`."""
    paths = locate()
    terminal = Terminal()
    given = {key: str(value) for key, value in flags.items() if value is not None} | _assigned(assignments)
    sandbox_at = sandboxes(paths, terminal.note)
    backend = None
    if command is not None and (given or without or not command.strip()):
        raise UsageProblem("--command needs a command, and takes none of inhouse's settings.", "Leave those out.")
    if command:
        agent: agents.ScoredAgent = agents.CommandAgent(command, sandbox_at)
        setup = results.Setup(label or Path(command.split()[0]).name, timeout, {}, command)
    else:
        settings = load(paths.settings, **given)
        if settings.endpoint is None:
            provisioner = Provisioner(paths, settings, host_for_planning(probe(), paths, settings), terminal)
            choice = provisioner.choose(settings.model)
            provisioner.announce(choice, ask=not settings.model)
            backend = backends.pooled(backends.pool_for(provisioner), choice, provisioner, 1, is_firm=True)
            given.setdefault("model", settings.model or backend.name)
        given |= _settings_without(backend.profile if backend else CAPABLE, settings, without)
        model = Path(given.get("model") or settings.model or "endpoint").name
        settings = load(paths.settings, **given)
        agent = agents.InhouseAgent.given(paths, settings, given)
        kept = {k: sorted(v) if isinstance(v, list) else v for k, v in to_keep(settings).items()}
        shown = [each for each in assignments if each.partition("=")[0] in kept and "endpoint" not in each]
        setup = results.Setup(
            label or " ".join([model, *(f"without {each}" for each in without), *shown]), timeout, kept
        )
        backend = backend if settings.daemon else None

    async def evaluate(folder: results.Results) -> results.Run:
        """Run the cases. The model is loaded first, so that no case pays for that."""
        async with backend.held() if backend and folder.lacking(wanted) else contextlib.nullcontext():
            return await scoring.evaluate(wanted, agent, folder, sandbox_at, terminal.note)

    out = out or Path(f"{stem}-{_digest(setup)}")
    with results.opened(out, setup, fresh=fresh) as folder:
        done = asyncio.run(evaluate(folder))
    if as_json:
        print(results.RUN.dump_json(done).decode())
    else:
        terminal.result(report.summary([done]))
    terminal.note(f"The report, the plot, each case's log and the predictions are in {out}")
    terminal.note(f"{shareable.FILE} there has the figures with no private text, and can be shared.")
    if any(other != out for other in stem.parent.glob(f"{stem.name}-*")) and out.parent == stem.parent:
        terminal.note(f"To compare it with the other runs: inhouse eval compare {shlex.quote(str(stem))}-*")


def from_history(check: str | None, wanted: int) -> tuple[list[cases.Case], Path]:
    """Return the cases of the current repository, and the folder that keeps them."""
    if check is not None and not check.strip():
        raise UsageProblem("--check needs a command.", "Leave it out to have the project's own found.")
    paths = locate()
    tell = Terminal().note
    seconds = load(paths.settings).check_timeout
    here = Path.cwd().resolve()
    found = asyncio.run(
        mining.mine(
            here, paths, check=check, wanted=wanted, seconds=seconds, sandbox_at=sandboxes(paths, tell), tell=tell
        )
    )
    return found.cases, found.folder


def sandboxes(paths: Paths, tell: Callable[[str], None]) -> Callable[[Scratch], Sandbox]:
    once = functools.cache(tell)

    def sandbox_at(scratch: Scratch) -> Sandbox:
        workspace = replace(workspace_at(scratch.root, paths), stand_in=scratch.stand_in)
        return sandbox.sandbox_for(with_rules(workspace, paths), paths, once)

    return sandbox_at


def judge_runs(folders: Sequence[Path], flags: Mapping[str, object]) -> None:
    paths = locate()
    terminal = Terminal()
    setups = [results.read(folder).setup for folder in folders]
    settings = load(paths.settings, **flags)
    if settings.endpoint is None:
        provisioner = Provisioner(paths, settings, host_for_planning(probe(), paths, settings), terminal)
        choice = provisioner.choose(settings.model)
        provisioner.announce(choice, ask=not settings.model)
        opener: backends.Opener = backends.local(choice, provisioner)
    else:
        opener = backends.remote(settings.endpoint, settings, terminal)

    async def judge_each() -> None:
        async with opener as backend, backend.held():
            for folder, setup in zip(folders, setups, strict=True):
                with results.opened(folder, setup, fresh=False) as opened:
                    await judge.judge_all(opened, backend, terminal.note)

    asyncio.run(judge_each())
    scores = report.judged_scores([results.read(folder) for folder in folders])
    if not scores:
        raise Problem("The judge gave no valid scores.", "Name a stronger model with --model.")
    terminal.result(scores)
    terminal.note(f"The judge's reasons are in each folder's {results.FILE}.")


def compare(folders: Sequence[Path], out: Path | None) -> None:
    terminal = Terminal()
    runs = [results.read(folder) for folder in folders]
    if len({run.setup.label for run in runs}) < len(runs):
        runs = [replace(run, setup=replace(run.setup, label=str(f))) for run, f in zip(runs, folders, strict=True)]
    common = comparison.paired(runs)
    if left_out := max(len(run.results) for run in runs) - len(common[0].results):
        terminal.note(f"Only the cases that all runs have are compared, which leaves out {left_out}.")
    if len({run.setup.timeout for run in runs}) > 1:
        terminal.note("These runs had different limits of time.")
    terminal.result(report.summary(common))
    if out:
        report.write_report(out, common)
        terminal.note(f"The report and the plot are in {out}")


def record(file: Path, session: str | None, given: Mapping[str, str | None]) -> None:
    paths = locate()
    terminal = Terminal()
    case = recording.add(file, history.find(paths, session), paths, given, terminal.note)
    terminal.result(f"Added the case {case.id} to {file}, with its files in {case.folder}.")


def _assigned(assignments: Sequence[str]) -> dict[str, str]:
    given = {key: value for key, _, value in (each.partition("=") for each in assignments)}
    for key, value in given.items():
        require_known(key)
        if not value:
            raise UsageProblem(f"--set {key} needs a value.", "For example: --set speculation=false")
    return given


def _settings_without(profile: Profile, settings: Settings, without: Sequence[str]) -> dict[str, str]:
    aids: frozenset[Aid] = profile.aids if settings.aids is None else settings.aids
    extras: frozenset[Extra] = profile.extras if settings.extras is None else settings.extras
    if absent := set(without) - aids - extras:
        remedy = f"It has: {', '.join(sorted({*aids, *extras})) or 'none'}"
        raise UsageProblem(f"{min(absent)!r} is not an aid or an extra that this run has.", remedy)
    groups = {"aids": set(map(str, aids)), "extras": set(map(str, extras))}
    return {key: ",".join(sorted(has - {*without})) or "none" for key, has in groups.items() if has & {*without}}


def _digest(setup: results.Setup) -> str:
    """Return a name for the setup's results, so that the same command finds them again."""
    facts = json.dumps([setup.settings, setup.command, setup.timeout], sort_keys=True)
    label = "-".join(filter(None, "".join(c if c.isalnum() or c == "." else " " for c in setup.label[:60]).split()))
    return f"{label}-{hashlib.sha256(facts.encode()).hexdigest()[:6]}"
