"""inhouse doctor"""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from inhouse.agent.workspace.locks import key_of
from inhouse.hardware import bubblewrap, programs
from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host, probe
from inhouse.hardware.units import in_units
from inhouse.runtime.cli.commands.engines import survey
from inhouse.runtime.config import disk_use, sandbox
from inhouse.runtime.config.paths import ORGANISATION, locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.chooser import Chooser
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import policy, trail
from inhouse.serving.engines import speed
from inhouse.serving.planning.kinds import LLAMA_SERVER

FORMAT = 1


@dataclass(frozen=True)
class Finding:
    ok: bool
    detail: str


def doctor(as_json: bool) -> int:
    paths = locate()
    terminal = Terminal()
    host = probe()
    settings = load(paths.settings)
    in_force = policy.described(ORGANISATION, terminal.note)
    if unprotected := policy.unprotected(ORGANISATION):
        in_force[policy.UNPROTECTED] = unprotected
    provisioner = Provisioner(paths, settings, host_for_planning(host, paths, settings), terminal)
    engines = survey(provisioner)
    reached = replace(host, gpus=())
    unseen = ""
    named = settings.engine or LLAMA_SERVER
    chosen = next(each for each in engines if each.name == named)
    engine = Finding(chosen.state in ("ready", "not installed"), chosen.program or chosen.detail)
    with contextlib.suppress(Problem):  # The engine's own line has it.
        reached, unseen = provisioner.reachable(named)
    records = sorted(provisioner.speeds.glob(f"{key_of(Path(chosen.program or ''))}-*.json"))
    host = replace(host, notes=(*host.notes, *filter(None, [*map(speed.complaint, records), unseen])))
    if not as_json:
        bubblewrap.offer_profile()
    tools = {"sandbox": _found(lambda: sandbox.described(paths)), "search": _found(_search), "undo": _found(_undo)}
    if settings.trail:
        tools["trail"] = _found(lambda: _trail(settings.trail))
    parts = {"engine": engine, **tools}
    damage = {entry.name: provisioner.store.damage(entry) for entry in provisioner.library.stored()}
    stored = [name for name, fault in damage.items() if not fault]
    fit = Chooser(provisioner.library, reached, provisioner.settings).pick()
    best = fit.entry if fit else None
    on_disk = disk_use.measure(paths)
    if as_json:
        findings = {name: asdict(finding) for name, finding in parts.items()}
        report = {
            "format": FORMAT,
            "host": asdict(host),
            **findings,
            "engines": list(map(asdict, engines)),
            "engine_devices": [gpu.device for gpu in reached.gpus if gpu.device],
            "policy": in_force,
            "models": stored,
            "disk": on_disk,
            "best_model": best.name if best else None,
        }
        print(json.dumps(report, indent=2))
    else:
        for title, text in _hardware(host):
            terminal.result(f"{title:<11}{text}")
        for each in engines:
            is_wrong = each.state == "broken" or (each is chosen and not engine.ok)
            detail = each.detail if each is chosen or each.state != "not installed" else each.state
            terminal.result(f"{'Engine':<11}{each.name}: {detail}", "red" if is_wrong else "")
        for name, finding in tools.items():
            terminal.result(f"{name.capitalize():<11}{finding.detail}", "" if finding.ok else "red")
        for kind, names in in_force.items():
            for text in names if kind == "settings" else [f"{kind}: {', '.join(names)}"]:
                is_wrong = kind in (policy.NOT_READ, policy.UNPROTECTED)
                terminal.result(f"{'Policy':<11}{text}", "yellow" if is_wrong else "")
        terminal.result(f"{'Stored':<11}{', '.join(stored) or 'no model yet'}")
        terminal.result(f"{'Disk':<11}{', '.join(f'{part} {in_units(size)}' for part, size in on_disk.items())}")
        for name in sorted(damage.keys() - stored):
            terminal.result(f"{'Damaged':<11}{damage[name]} To replace it, run: inhouse pull {name}", "red")
        advice = f"{best.name} (get it with: inhouse pull {best.name})" if best else "none in the catalog fits"
        terminal.result(f"{'Best model':<11}{best.name if best and best.name in stored else advice}", "bold")
    return 0 if all(finding.ok for finding in parts.values()) else Problem.exit_status


def _hardware(host: Host) -> Iterator[tuple[str, str]]:
    wsl = ", under WSL" if host.wsl else ""
    yield "System", f"{host.system} on {host.machine}{wsl}"
    yield "CPU", f"{host.cpu.name}, {host.cores} usable {'core' if host.cores == 1 else 'cores'}"
    yield "", " ".join(host.cpu.instruction_sets) or "no vector instruction sets found"
    yield "RAM", f"{in_units(host.ram)}, {in_units(host.ram_free)} free"
    cpus = host.limits.cpus
    ram = host.limits.ram
    limits = [f"{cpus:g} CPUs" if cpus else "", f"{in_units(ram)} of RAM" if ram else ""]
    yield "Container", ", ".join(filter(None, limits)) or "no limits"
    yield from (("GPU", _card(gpu)) for gpu in host.gpus)
    if not host.gpus:
        yield "GPU", "none found"
    yield from (("Note", note) for note in host.notes)


def _card(gpu: Gpu) -> str:
    shared = " shared with the CPU" if gpu.shares_ram else ""
    facts = [gpu.name, in_units(gpu.memory) + shared, f"{in_units(gpu.memory_free)} free"]
    if gpu.kind == "cuda":
        facts += [f"compute {'.'.join(map(str, gpu.compute_capability))}", f"driver {gpu.driver}"]
    return ", ".join(facts + [f"pid {each.pid} holds {in_units(each.memory)}" for each in gpu.holders[:3]])


def _found(look: Callable[[], str]) -> Finding:
    try:
        return Finding(True, look())
    except Problem as problem:
        return Finding(False, f"{problem.cause} {problem.remedy}")


def _search() -> str:
    programs.require("rg", purpose="Searching")
    return "ripgrep is installed"


def _trail(address: Path | None) -> str:
    trail.send(address, "tested", {})
    return f"sent to {address}"


def _undo() -> str:
    programs.require("git", purpose="Undo")
    return "git is installed"
