"""inhouse ps and inhouse stop"""

import contextlib
import json
import time
from collections.abc import Mapping
from typing import Any

import psutil

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.units import in_units
from inhouse.runtime.config.paths import locate
from inhouse.runtime.daemon.address import version
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.display.terminal import Terminal

ENDING_SECONDS = 5


def ps(as_json: bool) -> None:
    daemons = ask_all(locate(), "status")
    terminal = Terminal()
    if as_json:
        print(json.dumps({"format": 1, "daemons": daemons}))
        return
    for daemon in daemons:
        for engine in daemon["engines"]:
            memory = " and ".join(f"{in_units(size)} of {name}" for name, size in engine["memory"].items())
            slots = f" for {engine['slots']} requests at once" if engine["slots"] > 1 else ""
            terminal.result(f"{engine['model']}: {_state(engine, daemon['idle_seconds'])}", "bold")
            terminal.result(f"  {engine['title']}: {engine['context']:,} tokens{slots}, in {memory}")
        other = "" if daemon["version"] == version() else ", of another version"
        empty = "" if daemon["engines"] else "No model is loaded. "
        terminal.note(f"{empty}The daemon is pid {daemon['pid']}{other}.")
    if not daemons:
        terminal.note("No model is loaded, and no daemon runs.")


def stop(model: str | None) -> int:
    paths = locate()
    terminal = Terminal()
    names = [engine["model"] for daemon in ask_all(paths, "status") for engine in daemon["engines"]]
    if model is not None:
        named = [name for name in names if model.lower() in (name.lower(), name.lower().partition(":")[0])]
        if not named:
            remedy = f"These are: {', '.join(names)}" if names else "None is, so there is nothing to unload."
            raise UsageProblem(f"No model named {model!r} is loaded.", remedy)
        model = named[0]
    daemons = ask_all(paths, "stop", model)
    left = [engine for daemon in daemons for engine in daemon["engines"] if model in (None, engine["model"])]
    for name in dict.fromkeys(names):
        if model in (None, name) and all(engine["model"] != name for engine in left):
            terminal.result(f"Unloaded {name}")
    for engine in left:
        terminal.note(f"{engine['model']} is {_state(engine, 0)}. It is unloaded when that ends.")
    if not daemons:
        terminal.note("No daemon runs.")
    if model is None:
        for daemon in daemons:
            if daemon["commands"]:
                terminal.note(f"The daemon, pid {daemon['pid']}, ends with the commands that use it.")
            elif _has_ended(daemon["pid"]):
                terminal.result("The daemon has ended")
    return 1 if left else 0


def _state(engine: Mapping[str, Any], idle_seconds: float) -> str:
    pids = f"pid {', '.join(map(str, engine['users']))}"
    left = max(0, round(idle_seconds - engine["idle_seconds"]))
    remaining = f"{left // 60} min" if left >= 120 else f"{left} s"
    return {
        "loading": f"loading for {pids}",
        "in use": f"in use by {pids}",
        "served": f"kept by the server, {pids}",
    }.get(engine["state"], f"idle, and unloaded in {remaining}")


def _has_ended(pid: int) -> bool:
    """Wait a little for the process to end. A zombie counts, since a container may have nothing that reaps it."""
    deadline = time.monotonic() + ENDING_SECONDS
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True
