"""inhouse audit"""

import contextlib
import json
import os
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from inhouse.agent.sandbox.tiers import choice as tiers
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models import offline, shipped
from inhouse.runtime.audit import files, tracer, workload
from inhouse.runtime.audit.report import Report
from inhouse.runtime.config.paths import absolute, locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import conversation

STATUS = {"passed": 0, "failed": 1, "inconclusive": Problem.exit_status}
Recorded = dict[Path, Mapping[str, str]]
"""This maps files and folders to the digests that are known for each."""


def audit(task: str | None, check: str | None, flags: Mapping[str, object], *, as_json: bool) -> int:
    tracer.require()
    paths = locate()
    terminal = Terminal()
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    settings = load(paths.settings, **flags)
    policy = offline.imposed()
    offline_by = policy.source if policy else None
    offline.impose(offline.Policy("the audit"))  # Only this process, which nobody watches.
    if task is None:
        task = workload.TASK
    if check is None:
        check = workload.CHECK
    with workload.scratch(paths) as place:
        conversation.require(task, check, place.project, place.paths)
        tier, _ = tiers.choose(workspace_here(place.paths, place.project).policy.sandbox, place.project)
        chosen, used = _resolve_models(Provisioner(paths, settings, probe(), terminal))
        terminal.note("Watching a task in a scratch folder, with a daemon and a memory of its own.")
        work, seen = workload.carry_out(place, task, check, chosen)
    with terminal.step("Reading the models for their checksums"):
        checksums = [each for path, recorded in used.items() for each in files.checksums(path, recorded)]
    modes = files.modes(paths)
    report = Report(version("inhouse"), time, work, seen, tier.name, offline_by, modes, checksums)
    if as_json:
        print(json.dumps(report.fields()))
    else:
        for heading, lines in report.sections().items():
            terminal.result(f"\n{heading}", "bold")
            terminal.result("\n".join(f"  {line}" for line in lines or ["None"]))
        terminal.result(f"\n{report.conclusion}", "bold green" if report.verdict == "passed" else "bold red")
    return STATUS[report.verdict]


def _resolve_models(provisioner: Provisioner) -> tuple[dict[str, str], Recorded]:
    """Return the settings that name the same model and engine from another folder, and the files to be loaded."""
    settings = provisioner.settings
    store = provisioner.store
    own = {"llama_server": settings.llama_server, "embedder": settings.embedder}
    chosen = {name: str(absolute(path)) for name, path in own.items() if path}
    used: Recorded = {}
    if settings.endpoint is None:
        choice = provisioner.choose(settings.model)
        weights = provisioner.library.file(choice)
        engine = provisioner.chooser.engine_of(choice)
        program = provisioner.installed(engine) if weights else None
        if not (weights and program):
            raise Problem(
                f"The audit downloads nothing, and {choice.name}{' has no engine' if weights else ' is not'} here.",
                f"Install a bundle that has it, or on a connected machine run: inhouse pull {choice.name}",
            )
        is_by_path = choice.path and os.path.exists(os.path.expanduser(settings.model or ""))
        chosen |= {"model": str(choice.path) if is_by_path else settings.model or choice.name, "engine": engine}
        is_bundled = program.parent == shipped.find("engines", engine)  # Its code is in the libraries beside it.
        used = {weights: store.recorded_digests(choice), program.parent if is_bundled else program: {}}
        with contextlib.suppress(Problem):  # Damaged weights are for the report to name.
            if projector := provisioner.library.contents(choice).projector:
                used[projector] = used[weights]
    if settings.embedder:
        used[Path(chosen["embedder"])] = {}
    elif store.has(provisioner.embedder):
        used[store.folder(provisioner.embedder)] = store.recorded_digests(provisioner.embedder)
    return chosen, used
