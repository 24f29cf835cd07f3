"""Starting a local server: in a sandbox of its own, with what its entry grants it."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Act, Permissions
from inhouse.agent.sandbox import Running, Sandbox
from inhouse.agent.sandbox.caches import OFFLINE
from inhouse.agent.sandbox.tiers.on_host import on_host
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import with_rules
from inhouse.runtime.mcp_client import packages
from inhouse.runtime.mcp_client.listed import ServerConfig, ServerEntry

PROJECT_MARKS = ("package.json", "pyproject.toml", "pyvenv.cfg", "lib/python3*/os.py")
IN_FOLDER = 'cd "$0" && exec "$@"'


@dataclass
class ServerLauncher:
    entry: ServerEntry
    server: ServerConfig
    paths: Paths
    workspace: Workspace
    neighbour: Sandbox | None
    """This is the agent's sandbox, whose loopback the server shares, so that a browser can reach what the agent serves.
    """
    stack: contextlib.ExitStack

    @functools.cached_property
    def installed(self) -> Path | None:
        package = packages.wanted(self.server)
        return packages.find(package, self.paths) if package else None

    @property
    def reaches_out(self) -> bool:
        grants = self.server.sandbox
        if not grants:
            return True
        ruled = self._ruled.policy.sandbox
        return bool(grants.write or grants.ports or ruled.hosts or ruled.network)

    def start(self) -> Running:
        server = self.server
        words, _ = self._command
        if server.cwd:
            words = ["sh", "-c", IN_FOLDER, os.path.expanduser(server.cwd), *words]
        variables = OFFLINE | server.env  # Or npx and uvx would fetch at each start, where they can.
        if server.sandbox:
            if offline.imposed() and server.sandbox.network:
                raise Problem("It is granted the network, but inhouse is offline.", "Take the grant out of its entry.")
            return self._sandbox.start(words, variables=variables)
        if offline.imposed():
            raise Problem("inhouse is offline, so no server runs outside the sandbox.", 'Take out "sandbox": false.')
        verdict = self._ruled.policy.decide(Act("bash", words=(server.command, *server.args), outside=True))
        if verdict.decision == "deny":
            raise Problem("A rule keeps it from running outside the sandbox.", verdict.why)
        view = self._sandbox.tier.view
        pipe = subprocess.PIPE
        launch = on_host(view, words)
        return Running(replace(launch, environment={**launch.environment, **variables}), view, pipe, pipe, pipe)

    @functools.cached_property
    def _command(self) -> tuple[list[str], list[Path]]:
        words = [os.path.expanduser(word) for word in (self.server.command, *self.server.args)]
        named = list(_places([*words, *self.server.env.values(), os.path.expanduser(self.server.cwd)]))
        package = packages.wanted(self.server)
        if package and self.installed:
            words, own = packages.command(package, self.installed)
            return list(map(os.path.expanduser, words)), [*own, *named]
        return words, named

    @functools.cached_property
    def _ruled(self) -> Workspace:
        grants = self.server.sandbox
        if not grants:
            return with_rules(self.workspace, self.paths)
        level = max(self.entry.level, Level.PROJECT)
        own = Source(level, f"the server {self.entry.name}", Permissions(sandbox=grants), self.workspace.root)
        return with_rules(self.workspace, self.paths, own)

    @functools.cached_property
    def _sandbox(self) -> Sandbox:
        private = (self.paths.config, self.paths.data, self.paths.cache)
        shown = [p for p in self._command[1] if not any(own.is_relative_to(p.resolve()) for own in private)]
        sandbox = Sandbox(self._ruled, os.environ, shown=shown, beside=self.neighbour, cache=self.paths.histories)
        self.stack.callback(sandbox.close)
        return sandbox


def _places(words: Iterable[str]) -> Iterator[Path]:
    """Yield what the entry names by a full path, and the project or environment that a named program is in."""
    for path in (Path(word.rpartition("=")[2]) for word in words):
        if not (path.is_absolute() and os.path.exists(path)):
            continue
        if path.is_dir():
            yield path
        elif path.is_file():
            real = path.resolve()
            yield real if path.is_symlink() else path  # Nothing can be mounted on a link.
            for file in {path, real}:
                yield from [folder for folder in file.parents[:3] if _is_project(folder)][:1]


def _is_project(folder: Path) -> bool:
    return any(next(folder.glob(mark), None) for mark in PROJECT_MARKS)
