"""Telling the model when the sandbox is behind a command's result, so that it is not taken for a fault or a fact."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import psutil

from inhouse.agent.rules.shell import parse
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.description import describe_network, way_out
from inhouse.agent.secrets.dummies import HEADER

MOST_REASONS = 2
END_CHARACTERS = 4000
SHOW_FILES = {"cat", "head", "tail", "grep", "rg", "sed", "awk", "nl", "cd", "echo", "printf", "wc", "ls", "find"}
"""When these succeed, an error message in their output is only quoted."""
SHOW_MACHINE = {
    *("df", "mount", "findmnt", "lsblk", "ps", "top", "htop", "pgrep", "pidof", "pstree", "lsof", "fuser"),
    *("ss", "netstat", "ip", "ifconfig", "route", "who", "w", "last", "lspci", "lsusb"),
}
FIND_PROCESSES = {"ps", "top", "pgrep", "pidof", "pstree", "lsof", "fuser", "kill", "pkill", "killall", "jobs"}
JOBS_UNSEEN = "A command cannot see or end your background jobs: use poll, with stop=true to end one."
REACH_MACHINE = {
    *("docker", "podman", "systemctl", "journalctl", "service", "crontab", "dmesg", "sudo", "ping"),
    *("nvidia-smi", "rocm-smi", "smartctl", "sensors", "zpool", "zfs"),
}
WRAPPERS = {"env", "time", "timeout", "nice", "watch", "xargs", "command"}
ASKS_MACHINE = re.compile(r"\b(?:psutil\.|disk_usage|statvfs)|/proc/(?:mounts|net/|\*|\[)")
NO_NETWORK = re.compile(
    "(?i)network is unreachable|could(?: not|n't) resolve|name resolution|name or service not known|EAI_AGAIN"
    "|ENOTCACHED|ENOTFOUND |ENETUNREACH|network (?:was|is|connectivity is) disabled|UnknownHostException|GOPROXY=off"
    r"|offline mode|--offline was specified|\(from versions: none\)|nodename nor servname|dial (?:tcp: lookup|udp)"
    "|tunnel (?:connection )?failed|tunnel error|sandbox may not reach"
)
NO_HOST = re.compile(r"(?i)docker daemon|(?:docker|podman)\.sock|connect to (?:\w+ scope )?bus|not been booted with")
NO_GPU = re.compile(r"(?i)no CUDA(?:-capable| GPUs)|no NVIDIA driver|with the NVIDIA driver|no HIP GPUs")
REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|(?:failed to|could ?n[o']t|can't|unable to) connect")
LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1)(?:[\]:/ \"',)(]|port=?|-p){1,12}(\d{2,5})\b")
NO_WRITING = re.compile("(?i)read-only file system|EROFS|resource busy")
NO_ACCESS = re.compile("(?i)permission denied|PermissionError|not permitted|EACCES|unsupported file type")
NO_FILE = re.compile("(?i)no such file|ENOENT|does not exist|cannot access")
NO_PROGRAM = re.compile(r"(?m)([\w.+-]+): (?:command )?not found$")
NO_VARIABLE = re.compile(r"(?i)KeyError|unbound|not set|missing|required|undefined|not defined|NotPresent")
VARIABLE = re.compile(r"\b[A-Z][A-Z\d]*(?:_[A-Z\d]+)+\b")
PATH = re.compile(r"""(?<![^\s=<>("'`])(?:~|\$HOME|\$\{HOME\}|(?=/))(?:/[\w.@+/-]*)?(?![^\s:;,|&)*"'`])""")


def sandbox_hint(sandbox: Sandbox, line: str, output: str, *, failed: bool, can_go_outside: bool) -> str:
    """Return a note on how the sandbox has shaped the result of a shell line, or an empty string if it has not."""
    if sandbox.tier.name == "none":
        return ""
    diagnosis = Diagnosis(sandbox, line, output, failed)
    reasons = list(diagnosis.reasons())[:MOST_REASONS]
    if diagnosis.misses_jobs:
        reasons.insert(0, JOBS_UNSEEN)
    return f"[{' '.join(reasons)} {way_out(can_go_outside=can_go_outside)}]" if reasons else ""


@dataclass
class Diagnosis:
    sandbox: Sandbox
    line: str
    output: str
    failed: bool

    def reasons(self) -> Iterator[str]:
        checks = (self._secret_file, self._machine, self._port, self._network, self._writing, self._missing)
        return filter(None, (check() for check in checks))

    @property
    def misses_jobs(self) -> bool:
        """Whether the line looks for processes while a job runs, which has processes of its own."""
        return self.sandbox.tier.has_mounts and self._has_jobs and bool(self._programs & FIND_PROCESSES)

    @property
    def _has_jobs(self) -> bool:
        return bool(self.sandbox.running_jobs)

    @cached_property
    def _programs(self) -> set[str]:
        names = set[str]()
        for words in parse(self.line).commands:
            arguments = (PurePosixPath(word or "").name for word in words if not re.match(r"[-\d]|\w+=", word or ""))
            names.add(next((name for name in arguments if name not in WRAPPERS), ""))
        return names

    @cached_property
    def _errors(self) -> str:
        """The part of the output that may hold errors. A pipe or a script often hides the status of what failed."""
        if not self.failed and self._programs and self._programs <= SHOW_FILES:
            own = tuple(f"{name}: " for name in (*self._programs, "bash"))
            return "\n".join(row for row in self.output.splitlines() if row.startswith(own))
        if len(self.output) <= 2 * END_CHARACTERS:
            return self.output
        return f"{self.output[:END_CHARACTERS]}\n{self.output[-END_CHARACTERS:]}"

    def _rows(self, *patterns: re.Pattern[str]) -> str:
        return "\n".join(row for row in self._errors.splitlines() if any(each.search(row) for each in patterns))

    def _secret_file(self) -> str:
        protected = self.sandbox.protected
        workspace = self.sandbox.workspace
        refusals = self._rows(NO_ACCESS, NO_WRITING)
        for path in protected.hidden:
            if path.name in refusals:
                return f"The sandbox hides {path.name}. {workspace.restriction(path).why}"
        shows_dummy = re.search("dummy|localhost:9999", self._errors) and HEADER not in self.output
        if protected.dummies and shows_dummy:
            return f"In the sandbox, {next(iter(protected.dummies)).name} has dummy values."
        unreadable = [path for path in protected.hidden if path not in (*workspace.hidden, *protected.dummies)]
        names_no_file = re.search(r"(?m)(?:denied|PermissionError)\s*$", refusals) and not PATH.search(refusals)
        if self.failed and unreadable and names_no_file and self.sandbox.tier.protects_workspace:
            return f"The sandbox hides secret files such as {unreadable[0].name}."
        return ""

    def _machine(self) -> str:
        if self._programs & REACH_MACHINE or NO_HOST.search(self._errors) or NO_GPU.search(self._errors):
            return "The sandbox cannot reach the host's services, logs or devices."
        if self.sandbox.tier.has_mounts and (self._programs & SHOW_MACHINE or ASKS_MACHINE.search(self.line)):
            return "This is the sandbox's view of disks, processes and network, not the host's."
        return ""

    def _port(self) -> str:
        settings = self.sandbox.tier.view.settings
        if self.sandbox.protected.is_offline:
            return "A read-only command reaches no server." if REFUSED.search(self._errors) else ""
        if settings.network:
            return ""
        is_refused = bool(REFUSED.search(self._errors))
        is_silent = len(self.output.strip().splitlines()) <= 1 and not self._has_jobs  # As curl -s and nc -z are.
        if not (is_refused or is_silent):
            return ""
        named = {int(port) for port in LOCAL_PORT.findall(f"{self.line}\n{self._errors}")}
        closed = named.difference(self.sandbox.tier.view.ports)
        if closed and (is_refused or self.failed or "|" in self.line) and (served := _served_on_host(closed)):
            port = min(served)
            return (
                f"The sandbox cannot reach the host's port {port}, unless the user adds ports = [{port}] to [sandbox] "
                "in permissions.toml."
            )
        if is_refused and not named:
            return "The sandbox cannot reach servers on the host's localhost."
        return ""

    def _network(self) -> str:
        view = self.sandbox.tier.view
        if self.failed and view.proxy.refusals:
            return view.proxy.explanation()
        if not NO_NETWORK.search(self._errors):
            return ""
        if self.sandbox.protected.is_offline:
            return "The sandbox has no network."
        return "" if view.settings.network else f"The sandbox has {describe_network(view)}."

    def _writing(self) -> str:
        tier = self.sandbox.tier
        refusals = "" if tier.has_mounts else self._rows(NO_ACCESS)
        if not (NO_WRITING.search(self._errors) or PATH.search(refusals)):
            return ""
        if self.sandbox.protected.is_read_only:
            return f"The sandbox is read-only here, except for {tier.scratch_places}."
        if ".git/" in self._rows(NO_WRITING, NO_ACCESS):
            return (
                self.sandbox.git.obstacle
                or "The sandbox lets git stage, commit and switch, but not add hooks or submodules."
            )
        return f"The sandbox lets a command change only the project's unprotected files, {tier.scratch_places}."

    def _missing(self) -> str:
        """Name a program, variable or path that the host may have, but that commands are not shown."""
        view = self.sandbox.tier.view
        for name in NO_PROGRAM.findall(self._errors):
            if shutil.which(name, path=view.host_environment.get("PATH")):
                return f"The host has {name}, but the sandbox does not show it."
        for name in VARIABLE.findall(self._rows(NO_VARIABLE)):
            if name in view.host_environment and name not in view.environment:
                return f"The sandbox withholds ${name}, unless the user adds it to variables in [sandbox]."
        for name in self._paths():
            path = Path(os.path.normpath(re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: str(view.home), name)))
            if not self._is_shown(path):
                is_wanted = name in self._rows(NO_FILE)
                grant = " The user can add it to read in [sandbox] in permissions.toml." if is_wanted else ""
                return f"The sandbox does not show or change the host's {name}.{grant}"
        return ""

    def _paths(self) -> list[str]:
        """Return the paths that the line names or that were not found, but for the scratch files that it uses."""
        root = str(self.sandbox.workspace.root)
        named = PATH.findall(self.line.replace(root, "."))
        absent = PATH.findall(self._rows(NO_FILE, NO_ACCESS).replace(root, "."))
        paths = [name for name in named if name in absent or not re.match(r"(/var)?/tmp\b|.*/\.cache\b", name)]
        if not self._programs & {"ls", "du", "find", "tree"}:  # Elsewhere these are likely to be operators.
            paths = [name for name in paths if name not in ("/", "~") and not name.startswith("//")]
        return paths + [name for name in absent if not name.startswith("/tmp/")]

    def _is_shown(self, path: Path) -> bool:
        """Tell whether a command sees the host's own file at `path`. A word such as /api/users counts as shown."""
        first = Path(*path.parts[:2])
        is_elsewhere = first.name in ("dev", "proc") or not os.path.exists(first)
        return is_elsewhere or any(self.sandbox.tier.view.places_of(Path(os.path.realpath(path))))


def _served_on_host(ports: set[int]) -> set[int]:
    """Return those of `ports` on which the host has a server, or all of them if it does not tell."""
    with contextlib.suppress(psutil.AccessDenied):
        listeners = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
        return ports & {each.laddr.port for each in listeners if each.laddr}
    return ports
