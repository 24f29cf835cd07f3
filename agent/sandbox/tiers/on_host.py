"""Commands that run among the host's own processes and files, under a supervisor."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox.caches import locked_by_uv, mirror
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers.base import Launch, Tier, lifeline
from inhouse.agent.sandbox.tiers.lending import lend
from inhouse.agent.sandbox.view import SandboxView

UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "PAGER": "cat", "GIT_PAGER": "cat", "SYSTEMD_PAGER": ""}


def program(name: str) -> list[str]:
    """Return the command for one of this folder's programs, isolated from the workspace's modules."""
    return [sys.executable, "-IS", str(Path(__file__).with_name(f"{name}.py"))]


def supervised(command: Sequence[str], environment: Mapping[str, str], *, leaves_daemons: bool = False) -> Launch:
    ours, theirs = lifeline()
    words = [*program("supervisor"), str(theirs), "leave" if leaves_daemons else "sweep", *command]
    return Launch(words, environment, [theirs], ours)


def on_host(view: SandboxView, command: Sequence[str], folder: Path | None = None) -> Launch:
    """Return a launch outside the sandbox. What it leaves running stays, since it may be meant as a service."""
    launch = supervised(command, {**view.host_environment, **UNATTENDED}, leaves_daemons=True)
    return replace(launch, is_limited=False, folder=folder)


class Unconfined(Tier):
    name = "none"
    gaps = "anything that you could do yourself: only the rules, the masks and the limits hold"
    protects_workspace = False
    has_mounts = False

    def __init__(self, view: SandboxView) -> None:
        super().__init__(view)
        self.lent = lend(view)

    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        return supervised(command, {**self.view.environment, **self.lent, **variables})


class WithPrivateHome(Unconfined):
    """A tier that cannot mount over home and /tmp, and so gives commands other folders in their place."""

    scratch_places = "$TMPDIR (not /tmp) and ~"

    @functools.cached_property
    def own(self) -> Path:
        """All that commands may write to, but for the workspace."""
        own = self.scratch / "own"
        view = self.view
        (own / "tmp").mkdir(parents=True)
        (own / "home").mkdir()
        self.write_mirror_settings(own / "home")
        locked = locked_by_uv(view.root, view.top)
        for name, cache in view.caches.items():
            mirror(cache, cache, own / "home" / name, locked)
        for folder in sorted((*view.toolchains, *view.readable, *view.writable)):
            if view.home in folder.parents and not os.path.lexists(
                link := own / "home" / folder.relative_to(view.home)
            ):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(folder)
        return own

    @property
    def environment(self) -> dict[str, str]:
        return {**self.view.environment, **self.lent, "HOME": str(self.own / "home"), "TMPDIR": str(self.own / "tmp")}

    @functools.cached_property
    def covers(self) -> list[Path]:
        return self.view.covers_for((*self.view.workspace.private, self.view.home))

    @property
    def readable(self) -> list[Path]:
        view = self.view
        stand_in = self.view.workspace.stand_in
        lent = [stand_in.origin / name for name in stand_in.lent] if stand_in else []
        return [folder.resolve() for folder in (*view.toolchains, *view.readable, *view.caches.values(), *lent)]

    @property
    def writable(self) -> list[Path]:
        return [folder.resolve() for folder in (self.view.root, self.own, *self.view.writable)]
