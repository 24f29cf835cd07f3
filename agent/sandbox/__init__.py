"""Running commands in a sandbox: the workspace writable, little else in view, and no network."""

import functools
import os
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.rules.files import built_in
from inhouse.agent.sandbox import hook_targets, package_managers
from inhouse.agent.sandbox.activation import Activation, find_activation
from inhouse.agent.sandbox.capture import Capture
from inhouse.agent.sandbox.capture import Result as Result
from inhouse.agent.sandbox.git.copies import GitCopies
from inhouse.agent.sandbox.jobs import Job
from inhouse.agent.sandbox.ownership import Ownership
from inhouse.agent.sandbox.repositories import Repositories
from inhouse.agent.sandbox.running import Running as Running
from inhouse.agent.sandbox.running import Stream
from inhouse.agent.sandbox.survey import Survey
from inhouse.agent.sandbox.tiers import choice
from inhouse.agent.sandbox.tiers.base import Launch
from inhouse.agent.sandbox.tiers.on_host import on_host
from inhouse.agent.sandbox.view import view_of
from inhouse.agent.sandbox.writes import Writes
from inhouse.agent.workspace.files import ToolError, Workspace

MAX_JOBS = 8


class Sandbox:
    def __init__(
        self,
        workspace: Workspace,
        environment: Mapping[str, str],
        *,
        shown: Sequence[Path] = (),
        beside: "Sandbox | None" = None,
        cache: Path | None = None,
    ) -> None:
        """Choose a tier and survey the workspace.

        It can also read what is `shown`. It shares the loopback of the one `beside` it, if their grants agree.

        `cache` keeps the copies of repositories' objects from one sandbox to the next.
        """
        kind, self.passed_over = choice.choose(workspace.policy.sandbox, workspace.root)
        if not kind.protects_workspace and kind.name != "none":
            unfenced = built_in("unfenced", workspace.root)
            workspace = replace(workspace, rules=workspace.policy.with_defaults(unfenced))
        workspace.masks.learn_variables(environment)
        for login in workspace.policy.mirror_logins.values():  # A command that is let out could print the settings.
            workspace.masks.learn_variables({"password": login.get_secret_value().split(":", 1)[-1]})
        view = view_of(workspace, environment, shown)
        self._survey = Survey(view)
        self.protected = self._survey.protected_paths()
        """The protected paths, as they were for the last command."""
        if rules := hook_targets.rules_for(workspace, self._survey.checkouts, self.protected.read_only):
            workspace = replace(workspace, rules=workspace.policy.with_defaults(rules))
            view = replace(view, workspace=workspace)
            self._survey = Survey(view)
        self.workspace = workspace
        self.tier = kind(view)
        self.cache = cache
        if beside and beside.tier.view.ports == view.ports and type(beside.tier) is kind:
            self.tier.neighbour = beside.tier
        self.guarded: Callable[[], Collection[Path]] = tuple
        """Returns the paths that commands may not change, besides those that rules protect."""
        self._writes: list[Writes] = []
        self.jobs: list[Job] = []
        self._running = weakref.WeakSet[Running]()
        weakref.finalize(self, self.tier.close)

    async def run(
        self, command: Sequence[str], seconds: float, characters: int, *, outside: bool = False, read_only: bool = False
    ) -> Result:
        """Run a command to its end.

        Whatever the command started inside ends with it. Long output is masked, and cut to its head and tail.
        A `read_only` command can change only the sandbox's own folders, and gets no granted port or network.
        """
        launch = self._launch(command, lasting=False, outside=outside, read_only=read_only)
        running = self._start(launch, subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
        return await Capture(running, characters, self.workspace.masks).finish(seconds)

    async def look(
        self, command: Sequence[str], seconds: float, characters: int, *, outside: bool = False
    ) -> tuple[Result, str]:
        """Run one of the host's own programs that only reads. Return its errors apart. The caller must mask both."""
        if self.tier.has_host_programs and not outside:
            protected = self._survey.protected_paths()
            launch = self.tier.launch(_without_null_bytes(command), protected, {}, lasting=False)
        else:
            launch = on_host(self.tier.view, _without_null_bytes(command))
        running = self._start(launch, subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE)
        return await _result_and_errors(running, seconds, characters)

    async def consult(
        self,
        command: Sequence[str],
        given: bytes,
        seconds: float,
        characters: int,
        variables: Mapping[str, str],
        on_host_in: Path | None = None,
        *,
        read_only: bool = False,
    ) -> tuple[Result, str]:
        """Run a program of the user's with an input. Return its errors apart. The caller must mask both."""
        launch = self._launch(
            command, lasting=False, outside=bool(on_host_in), variables=variables, read_only=read_only
        )
        if on_host_in:
            launch = replace(launch, environment={**launch.environment, **variables}, folder=on_host_in)
        with tempfile.TemporaryFile() as stdin:
            stdin.write(given)
            stdin.seek(0)
            running = self._start(launch, stdin, subprocess.PIPE, subprocess.PIPE)
        return await _result_and_errors(running, seconds, characters)

    def start_job(self, command: Sequence[str], characters: int, *, outside: bool = False) -> int:
        """Start a command in the background, and return its number, counted from 1. Its last word describes it."""
        if len(self.running_jobs) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running already. Stop one first.")
        launch = self._launch(command, lasting=True, outside=outside)
        launch.writes.ownership = Ownership()
        running = self._start(launch, subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
        entry = tuple if outside else self.tier.network_entry
        self.jobs.append(Job(command[-1], running, characters, self.workspace.masks, entry))
        return len(self.jobs)

    @property
    def running_jobs(self) -> dict[int, Job]:
        return {number: job for number, job in enumerate(self.jobs, 1) if not job.is_over}

    def start(
        self,
        command: Sequence[str],
        *,
        variables: Mapping[str, str] = {},
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        activated: bool = False,
    ) -> Running:
        """Start a process that lasts until it exits, is stopped, the sandbox is closed or inhouse dies.

        Its pipes are those of `.process`, and are the caller's to read and close. Later commands share its loopback.
        It runs in the project's environment only if it is `activated`.
        """
        launch = self._launch(command, lasting=True, variables=variables, activated=activated)
        return self._start(launch, stdin, stdout, stderr)

    def activation(self) -> Activation:
        """Return the project's environment as it is now, since a command may have just made it."""
        view = self.tier.view
        is_protected = self.tier.protects_workspace or self.tier.name == "none"
        return find_activation(self.workspace, view.top, view.environment, is_protected=is_protected)

    def writes(self) -> list[Writes]:
        """Return what each sandboxed command that has run since the last time has written, and may still add to."""
        launched = self._writes
        for ownership in filter(None, (writes.ownership for writes in launched)):
            ownership.begin_checkpoint()
        still_running = [running.writes for running in self._running if running.wait(0) is None]
        self._writes = [writes for writes in launched if writes in still_running]
        return launched

    def close(self) -> None:
        for running in list(self._running):
            running.stop()
        self.tier.close()

    def _launch(
        self,
        command: Sequence[str],
        *,
        lasting: bool,
        outside: bool = False,
        variables: Mapping[str, str] = {},
        activated: bool = True,
        read_only: bool = False,
    ) -> Launch:
        command = _without_null_bytes(command)
        self.protected = self._survey.protected_paths(lasting=lasting, guarded=self.guarded())
        if outside:
            return on_host(self.tier.view, command, self.workspace.home)
        if self.tier.protects_workspace:
            self.protected = self._repositories.with_stand_ins(
                self.protected, self._survey.checkouts, self.tier.scratch
            )
        if read_only and self.tier.name == "none":
            raise ToolError("Only reading is allowed for now, and without a sandbox a command cannot be held to that.")
        self.protected = replace(
            self.protected,
            dummies=self._survey.dummies(self.protected.hidden, self.tier.scratch / "dummies")
            if self.tier.has_mounts
            else {},
            is_read_only=read_only or self.workspace.home is not None,
            is_offline=read_only,
        )
        self.tier.view.proxy.refusals.clear()
        variables = {**package_managers.for_command(command, self.workspace.policy, is_offline=read_only), **variables}
        if activated:
            command, activating = self.tier.activated(command, self.activation())
            variables = {**activating, **variables}
        is_idle = all(running.wait(0) is not None for running in self._running)
        self.protected, variables = self.git.show(self.protected, self._survey.checkouts, variables, is_idle=is_idle)
        launch = self.tier.launch(command, self.protected, variables, lasting=lasting)
        self._writes.append(launch.writes)
        return launch

    @functools.cached_property
    def git(self) -> GitCopies:
        return GitCopies(self.tier, self._repositories)

    @functools.cached_property
    def _repositories(self) -> Repositories:
        return Repositories(self.tier.view, self.cache or self.tier.scratch / "history")

    def _start(self, launch: Launch, stdin: Stream, stdout: Stream, stderr: Stream) -> Running:
        try:
            running = Running(launch, self.tier.view, stdin, stdout, stderr)
        finally:
            for descriptor in launch.descriptors:
                os.close(descriptor)
        self._running.add(running)
        return running


async def _result_and_errors(running: Running, seconds: float, characters: int) -> tuple[Result, str]:
    errors = Capture(running, characters, None, errors=True)
    result = await Capture(running, characters, None).finish(seconds)
    errors.stop()
    return result, errors.take().output


def _without_null_bytes(command: Sequence[str]) -> Sequence[str]:
    if any("\0" in word for word in command):
        raise ToolError("A command cannot have a null byte in it.")
    return command
