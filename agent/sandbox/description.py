"""What the model is told of the sandbox."""

import os
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.view import SandboxView
from inhouse.agent.text.listing import listed


def describe_sandbox(sandbox: Sandbox, *, can_go_outside: bool) -> str:
    """Return two or three sentences on what commands can do. `can_go_outside` says that bash offers `outside`."""
    sentences = ["Commands run unconfined."] if sandbox.tier.name == "none" else [_bounds(sandbox)]
    if sandbox.tier.name != "none" and (granted := _granted(sandbox)):
        sentences.append(f"They can also read {listed(granted)}.")
    if programs := sandbox.activation().programs:
        names = [os.path.relpath(folder, sandbox.workspace.root) for folder in programs]
        sentences.append(f"PATH starts with {listed(names)}.")
    if sandbox.tier.name != "none":
        sentences.append(way_out(can_go_outside=can_go_outside))
    return " ".join(sentences)


def way_out(*, can_go_outside: bool) -> str:
    """Return a sentence on how to do what the sandbox does not allow."""
    if can_go_outside:
        return "For the host's files, services or network, call bash with outside=true, which asks the user."
    return "Only the user can allow more."


def describe_network(view: SandboxView) -> str:
    """Return what commands reach, as the end of a sentence that begins "The sandbox has"."""
    settings = view.settings
    if settings.network:
        return "the network"
    ways = [f"localhost:{','.join(map(str, settings.ports))}"] if settings.ports else []
    ways += (f"{host} through $https_proxy" for host in settings.hosts)
    mirrors = view.workspace.policy.mirrors
    managers = {"pip, uv": mirrors.pypi, "npm": mirrors.npm, "cargo": mirrors.cargo, "go": mirrors.go}
    if named := [name for name, url in managers.items() if url]:
        ways.append(f"the package mirrors, which are set up for {', '.join(named)}")
    return f"no network except to {listed(ways)}" if ways else "no network"


def _granted(sandbox: Sandbox) -> list[str]:
    """Return what commands may read besides the workspace. A skill's folder is left out, since the skill names it."""
    return [path for path in sandbox.tier.view.settings.read if not Path(path, "SKILL.md").exists()]


def _bounds(sandbox: Sandbox) -> str:
    view = sandbox.tier.view
    network = f"it has {describe_network(view)}"
    if view.workspace.home:
        return (
            "There is no project: commands run in a sandbox that hides the user's home and can write only to its own "
            f"{sandbox.tier.scratch_places}; {network}."
        )
    writable = ", ".join(["this folder", *map(str, view.writable)])
    return (
        f"Commands run in a sandbox that can write to {writable} and its own {sandbox.tier.scratch_places}, "
        f"which last between commands; {network}."
    )
