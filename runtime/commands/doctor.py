"""inhouse doctor"""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

from inhouse.hardware import bubblewrap, programs
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import Host, in_units, probe
from inhouse.models.catalog import best_for, chat_models
from inhouse.runtime.paths import locate
from inhouse.runtime.settings import load
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal
from inhouse.serving.llama.build import SERVER

FORMAT = 1


@dataclass(frozen=True)
class Finding:
    ok: bool
    detail: str


def doctor(as_json: bool) -> int:
    paths, terminal, host = locate(), Terminal(), probe()
    supplies = Supplies(paths, load(paths.settings), host, terminal)
    parts = {"engine": _found(lambda: _engine(supplies)), "sandbox": _found(_sandbox), "search": _found(_search)}
    parts["undo"] = _found(_undo)
    damage = {entry.name: supplies.store.damage(entry) for entry in supplies.store.entries()}
    stored = [name for name, fault in damage.items() if not fault]
    best = best_for(host, chat_models())
    if as_json:
        findings = {name: asdict(finding) for name, finding in parts.items()}
        report = {
            "format": FORMAT,
            "host": asdict(host),
            **findings,
            "models": stored,
            "best_model": best and best.name,
        }
        print(json.dumps(report, indent=2))
    else:
        for title, text in _hardware(host):
            terminal.result(f"{title:<11}{text}")
        for name, finding in parts.items():
            terminal.result(f"{name.capitalize():<11}{finding.detail}", "" if finding.ok else "red")
        terminal.result(f"{'Stored':<11}{', '.join(stored) or 'no model yet'}")
        for name in sorted(damage.keys() - stored):
            terminal.result(f"{'Damaged':<11}{damage[name]} To replace it, run: inhouse pull {name}", "red")
        advice = f"{best.name} (get it with: inhouse pull {best.name})" if best else "none in the catalog fits"
        terminal.result(f"{'Best model':<11}{best.name if best and best.name in stored else advice}", "bold")
    return 0 if all(finding.ok for finding in parts.values()) else Problem.exit_status


def _hardware(host: Host) -> Iterator[tuple[str, str]]:
    yield "System", f"{host.system} on {host.machine}"
    yield "CPU", f"{host.cpu.name}, {host.cores} usable {'core' if host.cores == 1 else 'cores'}"
    yield "", " ".join(host.cpu.instruction_sets) or "no vector instruction sets found"
    yield "RAM", f"{in_units(host.ram)}, {in_units(host.ram_free)} free"
    cpus, ram = host.limits.cpus, host.limits.ram
    limits = [f"{cpus:g} CPUs" if cpus else "", f"{in_units(ram)} of RAM" if ram else ""]
    yield "Container", ", ".join(filter(None, limits)) or "no limits"
    for gpu in host.gpus:
        memory = f"{in_units(gpu.memory)}{' shared with the CPU' * gpu.shares_ram}, {in_units(gpu.memory_free)} free"
        major, minor = gpu.compute_capability
        yield "GPU", f"{gpu.name}, {memory}, compute {major}.{minor}, driver {gpu.driver}"
    if not host.gpus:
        yield "GPU", "no NVIDIA card"
    yield from (("Note", note) for note in host.notes)


def _found(look: Callable[[], str]) -> Finding:
    try:
        return Finding(True, look())
    except Problem as problem:
        return Finding(False, f"{problem.cause} {problem.remedy}")


def _engine(supplies: Supplies) -> str:
    if server := supplies.llama.find(SERVER):
        return str(server)
    supplies.llama.require_compiler()
    return f"llama-server will be built on first use, for the {'GPU' if supplies.llama.nvcc else 'CPU'}"


def _sandbox() -> str:
    bubblewrap.require()
    return "bubblewrap works"


def _search() -> str:
    programs.require("rg", purpose="Searching")
    return "ripgrep is installed"


def _undo() -> str:
    programs.require("git", purpose="Undo")
    return "git is installed"
