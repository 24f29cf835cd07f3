"""inhouse eval"""

import asyncio
import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.models.profile import CAPABLE, Aid, Extra, Profile
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import Settings, load, require_known, to_keep
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.evals import agents, cases, comparison, recording, report, results, scoring
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import history


def run(
    wanted: Sequence[cases.Case],
    name: str,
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

    out = out or cases.RESULTS / f"{cases.stem_of(name)}-{_digest(setup)}"
    with results.opened(out, setup, fresh=fresh) as folder:
        done = asyncio.run(evaluate(folder))
    if as_json:
        print(results.RUN.dump_json(done).decode())
    else:
        terminal.result(report.summary([done]))
    terminal.note(f"The report, the plot, each case's log and the predictions are in {out}")


def sandboxes(paths: Paths, tell: Callable[[str], None]) -> Callable[[Path], Sandbox]:
    once = functools.cache(tell)
    return lambda root: sandbox.sandbox_for(workspace_here(paths, root), paths, once)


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
