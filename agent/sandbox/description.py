"""What the model is told of the sandbox."""

import os
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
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


def _granted(sandbox: Sandbox) -> list[str]:
    """Return what commands may read besides the workspace. A skill's folder is left out, since the skill names it."""
    return [path for path in sandbox.tier.view.settings.read if not Path(path, "SKILL.md").exists()]


def _bounds(sandbox: Sandbox) -> str:
    view = sandbox.tier.view
    network = "it has the network"
    if not view.settings.network:
        network = "it has no network"
        if view.settings.ports:
            network += f" except to localhost:{','.join(map(str, view.settings.ports))}"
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
