"""inhouse engines"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime.config.paths import absolute, locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama.ways import Backend
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName

FORMAT = 1


@dataclass(frozen=True)
class EngineStatus:
    name: str
    state: Literal["ready", "not installed", "unavailable", "broken"]
    detail: str
    program: str | None = None
    devices: tuple[str, ...] = ()


def engines(
    action: str, name: str | None, backend: str | None, python: Path | None, *, build: bool, as_json: bool
) -> int:
    if action not in ("list", "install") or (action == "list" and (name or backend or python or build)):
        raise UsageProblem(
            "That is not a use of inhouse engines.", "Run: inhouse engines, or inhouse engines install [ENGINE]"
        )
    if name not in (None, *FORMS):
        raise UsageProblem(f"There is no engine named {name!r}.", f"Name one of: {', '.join(FORMS)}")
    paths = locate()
    terminal = Terminal()
    provisioner = Provisioner(paths, load(paths.settings, engine=name), probe(), terminal)
    found = [_install(provisioner, backend, python, build=build)] if action == "install" else survey(provisioner)
    if as_json:
        print(json.dumps({"format": FORMAT, "engines": list(map(asdict, found))}, indent=2))
    else:
        for each in found:
            terminal.result(f"{each.name:<18}{each.state:<15}{each.detail}", "red" if each.state == "broken" else "")
    if action == "install" and found[0].state != "ready":
        return Problem.exit_status
    return 0


def survey(provisioner: Provisioner) -> list[EngineStatus]:
    """Return each engine's status. One that is installed is made to load its libraries and list its devices."""
    with ThreadPoolExecutor(len(FORMS)) as pool:
        return list(pool.map(partial(_status, provisioner), FORMS))


def _status(provisioner: Provisioner, engine: EngineName) -> EngineStatus:
    program = None
    try:
        program = provisioner.installed(engine)
        if not program:
            provisioner.require_installable(engine)
            how = provisioner.llama.intent if engine == LLAMA_SERVER else "will be installed"
            return EngineStatus(engine, "not installed", f"{how} on first use, or by: inhouse engines install {engine}")
        if engine != LLAMA_SERVER and not provisioner.host.gpus:
            provisioner.environment(engine).sees_gpu()
        host, unseen = provisioner.reachable(engine)
    except Problem as problem:
        return EngineStatus(engine, "broken" if program else "unavailable", f"{problem.cause} {problem.remedy}")
    place = " and ".join(f"the {gpu.name} as {gpu.device}" for gpu in host.gpus) or "the CPU"
    detail = f"{program}, on {place}"
    if unseen:
        detail += f". {unseen}"
    return EngineStatus(engine, "ready", detail, str(program), tuple(gpu.device for gpu in host.gpus))


def _install(provisioner: Provisioner, backend: str | None, python: Path | None, *, build: bool) -> EngineStatus:
    engine = provisioner.settings.engine or LLAMA_SERVER
    wrong_option = python if engine == LLAMA_SERVER else backend or build
    if wrong_option:
        raise UsageProblem(
            "--backend and --build are for llama-server alone, and --python for the other engines.", "Leave it out."
        )
    if engine == LLAMA_SERVER:
        known: dict[str | None, Backend | None] = {None: None} | {each: each for each in get_args(Backend)}
        if backend not in known:
            raise UsageProblem(
                f"There is no back end named {backend!r}.", f"Name one of: {', '.join(get_args(Backend))}"
            )
        provisioner.llama.install(provisioner.progress, known[backend], from_source=build)
        if provisioner.settings.llama_server:
            provisioner.progress.note("The llama_server setting still names your own build. Remove it to use this one.")
    else:
        environment = provisioner.environment(engine)
        if not python:
            environment.require_installable()
        # Not resolved, since a virtual environment's Python is a link.
        environment.adopt(absolute(python) if python else None)
        environment.get(provisioner.progress)
    return _status(provisioner, engine)
