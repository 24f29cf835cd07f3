"""The audit trail: a view of a run's events for syslog. It has names and decisions, and no text. See docs/fleet.md."""

import contextlib
import json
import os
import pwd
import re
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from inhouse.agent import events
from inhouse.agent.events import Event, RunStarted
from inhouse.agent.permissions.judge import is_outside
from inhouse.agent.rules import shell
from inhouse.agent.user import Watcher
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import Settings
from inhouse.serving.chat import Call, Delta

FORMAT = 1
PRIORITY = 10 * 8 + 6
"""This is the facility authpriv, whose log other users cannot read, with the severity info."""
PATIENCE_SECONDS = 10
MOST_CHARACTERS = 300
MOST_PROGRAMS = 40
PROGRAM = re.compile(r"[\w./+\[-]{1,80}", re.ASCII)
WITH_SUBCOMMANDS = {
    *("apt", "apt-get", "cargo", "docker", "env", "gh", "git", "go", "kubectl", "npm", "pip", "podman", "sudo"),
    *("systemctl", "terraform", "uv"),
}
"""The first argument of these programs says what is done, and is no data."""
Fields = dict[str, object]


def send(address: Path | None, event: str, fields: Mapping[str, object]) -> None:
    """Send one record, if there is a trail. As JSON in ASCII it is one line, whatever its fields hold."""
    if address is None:
        return
    record = {"format": FORMAT, "event": event, "user": _user(), "uid": os.getuid()}
    for key, value in fields.items():
        record[key] = value[:MOST_CHARACTERS] if isinstance(value, str) else value
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
            syslog.settimeout(PATIENCE_SECONDS)
            syslog.connect(str(address))
            syslog.send(f"<{PRIORITY}>inhouse[{os.getpid()}]: {json.dumps(record)}".encode())
    except OSError as error:
        raise Problem(
            f"The trail cannot be sent to {address} ({error.strerror or error}), and nothing runs without it.",
            "Ask your administrator to start syslog there, or to correct the setting trail.",
        ) from error


def watching(
    watch: Watcher, start: RunStarted, settings: Settings, masked: Callable[[str], str], *, is_resumed: bool
) -> Watcher:
    """Send the start of a run, and return a watcher that also sends what follows."""
    if settings.trail is None:
        return watch
    common = {"session": start.session, "folder": start.workspace, "model": start.model}
    setup = {"endpoint": _host(settings.endpoint), "roles": start.roles, "sandbox": start.sandbox, "yes": start.yes}
    send(settings.trail, "resumed" if is_resumed else "started", common | setup)
    trail = Trail(settings.trail, common, masked, is_sandboxed=start.sandbox != "none")

    def watch_and_send(event: Event | Delta) -> None:
        watch(event)
        if not isinstance(event, Delta):
            trail.add(event)

    return watch_and_send


class Trail:
    def __init__(
        self, address: Path, common: Mapping[str, object], masked: Callable[[str], str], *, is_sandboxed: bool
    ) -> None:
        self._address = address
        self._common = common
        self._masked = masked
        self._is_sandboxed = is_sandboxed
        self._question: events.Asked | None = None
        self._nested = set[tuple[object, ...]]()
        """An attempt that was made beside others and is kept has its nested events repeated as the run's own."""

    def add(self, event: Event) -> None:
        agents = []
        while isinstance(event, events.Nested):
            agents.append(event.name)
            event = event.event
        for name, fields in self._records(event, is_nested=bool(agents)):
            identity = (event.at, name, repr(fields))
            if agents:
                self._nested.add(identity)
                fields["agent"] = "/".join(agents)
            elif identity in self._nested:
                continue
            send(self._address, name, {**self._common, **fields})

    def _records(self, event: Event, *, is_nested: bool) -> list[tuple[str, Fields]]:
        match event:
            case events.Replied():  # These are sent before they run, since such a command can end this process.
                return [("requested", self._about(call)) for call in event.message.calls if self._is_outside(call)]
            case events.Asked():
                self._question = event
            case events.Answered() if self._question and self._question.kind != "question":
                call = self._question.call
                fields = {"asked": self._question.kind, "answer": event.choice, **(self._about(call) if call else {})}
                return [("approved" if event.agrees else "declined", fields)]
            case events.ToolFinished() if event.refused:
                return [("denied", self._about(event.call))]
            case events.ToolFinished():
                return [("ran", self._about(event.call) | {"failed": event.error})]
            case events.Checked():
                return [("checked", {"programs": programs(self._masked(event.command)), "passed": event.passed})]
            case events.Hooked():
                names = programs(self._masked(event.command))
                return [("hooked", {"point": event.point, "programs": names, "result": event.result})]
            case events.Finished() if not is_nested:
                return [("finished", {"outcome": event.outcome, "changed": len(event.changes)})]
        return []

    def _about(self, call: Call) -> Fields:
        """Describe a call without its text: by its tool, and the path or the programs that it names."""
        fields: Fields = {"call": call.id, "tool": call.name}
        path = call.arguments.get("path")
        command = call.arguments.get("command")
        if isinstance(path, str):
            fields["path"] = self._masked(path)
        if call.name == "bash" and isinstance(command, str):
            fields |= {"programs": programs(self._masked(command)), "outside": self._is_outside(call)}
        return fields

    def _is_outside(self, call: Call) -> bool:
        return is_outside(call) or (call.name == "bash" and not self._is_sandboxed)


def programs(line: str) -> list[str]:
    """Return the programs that a line of bash runs, with "?" for what cannot be told.

    Arguments are left out, since any of them may be a password or a file's contents.
    """
    script = shell.parse(line)
    if script.has_error:  # The lines of a here-document may have been taken for commands.
        return ["?"]
    names = list(dict.fromkeys(_program(*words[:2]) for words in script.commands if words))
    return names if len(names) <= MOST_PROGRAMS else [*names[:MOST_PROGRAMS], "?"]


def _program(name: str | None, argument: str | None = None) -> str:
    if not (name and PROGRAM.fullmatch(name)):
        return "?"
    if Path(name).name in WITH_SUBCOMMANDS and re.fullmatch("[a-z][a-z-]{0,19}", argument or ""):
        return f"{name} {argument}"
    return name


def _host(endpoint: str | None) -> str | None:
    """Return an endpoint's host and port. The rest of its address may hold a key."""
    return urlsplit(endpoint).netloc.rpartition("@")[2] if endpoint else None


def _user() -> str:
    """Return the user's name from the system, and not from a variable, which they could set."""
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return ""
