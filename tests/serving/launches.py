"""Launching the real engine from a plan, and reading what it then holds."""

import re
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from inhouse.models.memory import MIB
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.profile import Sampling
from inhouse.models.store import read_weights
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import loaded
from inhouse.serving.engines.llama import process
from inhouse.serving.engines.llama.build import LlamaCpp
from inhouse.serving.engines.llama.devices import reachable
from inhouse.serving.engines.llama.options import options, variables
from inhouse.serving.engines.sockets import socket_folders
from inhouse.serving.planning.kinds import FORMS
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.sight import with_sight
from tests.hardware.hosts import host

ENGINES = [pytest.param(name, marks=[pytest.mark.engines] * (name != "llama-server")) for name in FORMS]
VULKAN = "llama-server, on Vulkan"
ON_VULKAN = pytest.param(VULKAN, marks=pytest.mark.engines)


def engine_named(name):
    """The engine in a name such as VULKAN."""
    return name.partition(",")[0]


def seen_by(server):
    """A host of one core, with the cards that this llama-server lists."""
    machine, _ = reachable(LlamaCpp(server.parent, host(cores=1), server))
    assert machine.gpus
    return machine


def launch_on_one_core(name, program, path, context):
    """Two threads that spin on a busy machine are many times slower than one."""
    engine = engine_named(name)
    machine = seen_by(program) if name == VULKAN else host(cores=1)
    contents = read_weights(path)
    planned = with_sight(machine, contents.geometry, plan(machine, contents.geometry, context, 1, engine))
    if name == VULKAN:  # On lavapipe, some larger batches give wrong results.
        planned = replace(planned, load=replace(planned.load, batch=8))
    return launch_of(planned, machine, program, path, path.name, projector=contents.projector)


def on_one_core(model, context):
    return options(model.path, plan(host(cores=1), read_contents(model.path).geometry, context))


async def peak_memory(launch, fill=1.0):
    """The peak resident bytes of the engine's processes, after 49 short steps and one that fills a share of it."""
    before = psutil.Process().children(recursive=True)
    async with loaded(launch) as engine:
        for length in [*range(4, 200, 4), int((launch.context - 8) * fill)]:
            ids = [100 + at % 50 for at in range(length)]
            # One reply is long enough for a whole draft of the repeating prompt.
            async for _ in engine.generate(ids, Sampling(temperature=0), 52 if length == 196 else 1):
                pass
        own = [each for each in psutil.Process().children(recursive=True) if each not in before]
        statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in own if each.name() != "bwrap")
        return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 for status in statuses)


async def logged_buffers(server, path, launch, drafter=None, device=""):
    """The bytes of each kind of buffer that the engine says it has made, in all or on one `device`."""
    async with process.serve(server, [*options(path, launch, drafter), "--no-warmup", "-lv", "4"], variables(launch)):
        (folder,) = (folder for folder in socket_folders() if f"-{psutil.Process().pid}-" in folder.name)
        log = (folder / "log").read_text(errors="replace")
    sizes = re.findall(rf"{device} +(\w+) buffer size = +([\d.]+) MiB", log)
    return {kind: sum(float(size) for each, size in sizes if each == kind) * MIB for kind, _ in sizes}
