"""`inhouse serve` as a systemd unit or a launchd agent. See docs/operating.md."""

import plistlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import UsageProblem

MARK = "Written by: inhouse service install"
UNIT = "inhouse.service"
LABEL = "inhouse.serve"
SYSTEM_HOME = Path("/var/lib/inhouse")
RESTART_SETTINGS = """\
Type=exec
Restart=on-failure
RestartSec=15
SuccessExitStatus=130
RestartPreventExitStatus=2
KillMode=mixed
"""
SYSTEM_CALL_SETTINGS = """\
# The sandbox and the engine are isolated by namespaces and mounts, and set their loopback up by netlink.
NoNewPrivileges=yes
RestrictNamespaces=user mnt pid net ipc uts cgroup
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallArchitectures=native
SystemCallFilter=@system-service @mount
SystemCallFilter=seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self pidfd_getfd
SystemCallErrorNumber=EPERM
RestrictRealtime=yes
LockPersonality=yes
"""
FILE_SETTINGS = """\
# ProtectKernelTunables, ProtectKernelLogs, ProtectHostname and ProcSubset can keep the sandbox from mounting /proc.
# PrivateDevices and ProtectClock would hide the GPUs, and MemoryDenyWriteExecute would stop their compilers.
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
ProtectProc=invisible
ProtectControlGroups=yes
ProtectKernelModules=yes
PrivateTmp=yes
PrivateIPC=yes
StateDirectory=inhouse
StateDirectoryMode=0700
"""


@dataclass(frozen=True)
class ServiceSpec:
    command: Sequence[str]
    variables: Mapping[str, str]
    folders: Sequence[Path] = ()
    """These are the projects that it may change. It starts in the first."""
    account: str | None = None
    """A system service runs under this account. Without one, the service is the user's own."""
    is_local: bool = True
    """Whether it listens only on the loopback."""


def unit(service: ServiceSpec) -> str:
    program = service.command[0]
    if re.search(r"""["'\\$]""", program):
        raise UsageProblem(f"systemd cannot start a program at {program}.", "Install inhouse under a plainer path.")
    lines = [f"ExecStart={_quoted(service.command).replace('$', '$$')}"]
    lines += [f"Environment={_quoted([f'{name}={value}'])}" for name, value in service.variables.items()]
    lines += [f"WorkingDirectory={_plain(str(folder))}/" for folder in service.folders[:1]]
    lines += [RESTART_SETTINGS, SYSTEM_CALL_SETTINGS]
    if service.account:
        lines += [f"User={_plain(service.account)}", *(f"ReadWritePaths={_quoted([str(f)])}" for f in service.folders)]
        if service.is_local:
            lines += ["IPAddressDeny=any", "IPAddressAllow=localhost"]
        lines += [FILE_SETTINGS]
    head = [f"# {MARK}", "# That replaces this file, so make your changes with: systemctl edit inhouse", "[Unit]"]
    head += ["Description=inhouse, a local model server", "After=network.target", "", "[Service]"]
    return "\n".join(
        [*head, *lines, "[Install]", f"WantedBy={'multi-user' if service.account else 'default'}.target\n"]
    )


def launch_agent(service: ServiceSpec, log: Path) -> str:
    for text in (*service.command, *service.variables.values(), *map(str, service.folders)):
        _plain(text)
    fields = {
        "Label": LABEL,
        "ProgramArguments": list(service.command),
        "EnvironmentVariables": dict(service.variables),
        "WorkingDirectory": str(service.folders[0] if service.folders else Path.home()),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 15,
        "ProcessType": "Interactive",  # Or macOS would throttle the engine.
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    return f"{plistlib.dumps(fields).decode()}<!-- {MARK} -->\n"


def _quoted(words: Iterable[str]) -> str:
    return " ".join('"' + re.sub(r'["\\]', r"\\\g<0>", _plain(word)) + '"' for word in words)


def _plain(text: str) -> str:
    """Return the text with systemd's % specifiers escaped."""
    if not text.isprintable():
        raise UsageProblem(f"A service's file cannot hold {text!r}.", "Use a name of printable characters.")
    return text.replace("%", "%%")
