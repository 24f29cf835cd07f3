"""The Seatbelt tier, for macOS."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers.base import Launch
from inhouse.agent.sandbox.tiers.on_host import WithPrivateHome, supervised
from inhouse.hardware.errors import Problem

PROGRAM = "/usr/bin/sandbox-exec"
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/opt", "/nix/store", "/System", "/Library/Apple", "/Library/Developer"),
    *("/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app", "/private/etc", "/private/var/select"),
    *("/private/var/db/timezone", "/private/var/db/dyld", "/private/var/db/xcode_select_link"),
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper", "/dev/fd")
BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))"""


def require() -> None:
    try:
        trial = subprocess.run([PROGRAM, "-p", "(version 1)(allow default)", "/usr/bin/true"], capture_output=True)
        fault = trial.returncode and trial.stderr.decode(errors="replace").strip()
    except OSError as error:
        fault = str(error)
    if fault != 0:
        raise Problem(f"Seatbelt cannot make a sandbox here: {fault}", "It takes macOS, outside any other sandbox.")


class Seatbelt(WithPrivateHome):
    name = "seatbelt"
    gaps = "a process that starts a session of its own from outliving its command, a kernel exploit, or a full disk"
    protects_workspace = True

    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        words = [PROGRAM, "-p", self.profile(protected), *command]
        environment = {**self.environment, **variables}
        if copies := _object_copies(protected):
            quoted = (json.dumps(str(copy), ensure_ascii=False) for copy in copies.values())
            environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = ":".join(quoted)
        return supervised(words, environment)

    def profile(self, protected: ProtectedPaths) -> str:
        """Return the sandbox's profile.

        A later rule beats an earlier one. The host's loopback is the only one, so only granted ports are open.
        """
        settings = self.view.settings
        if protected.is_offline:
            settings = settings.model_copy(update={"network": False, "ports": ()})
        granted = [folder for folder in self.writable if folder != self.own]
        covers = [folder.resolve() for folder in self.covers]
        shown = [*self.readable, *self.writable]
        within = [folder for folder in shown if not set(covers).isdisjoint(folder.parents)]
        rules = [
            BASE,
            NETWORK if settings.network else "",
            _rule("allow file-read* file-map-executable", [*SYSTEM, *shown]),
            _rule("deny file-read-data", covers),
            _rule("allow file-read-data", within),
            _rule("allow file-read* file-write* file-ioctl", [*DEVICES, *self.writable]),
            _rule("allow network-bind network-inbound network-outbound", self.writable),
            *(f'(allow network-outbound (remote ip "localhost:{port}"))' for port in settings.ports),
            _rule("deny file-read-data", _object_copies(protected)),
            _rule("allow file-read*", _object_copies(protected).values()),
            _rule("deny file-write* file-link", granted if protected.is_read_only else ()),
            _rule("deny file-write-unlink", protected.pinned, "literal"),
            _rule("deny file-write* file-link", protected.read_only),
            _rule("deny file-read* file-write* file-link", protected.hidden),
            _rule("deny network-outbound", protected.sockets),
        ]
        return "\n".join(filter(None, rules))


def _object_copies(protected: ProtectedPaths) -> dict[Path, Path]:
    """Return the replaced folders of git objects. Nothing can be mounted here, so git is told of their copies."""
    return {place: copy for place, copy in protected.replaced if place.name == "objects"}


def _rule(action: str, paths: Iterable[str | Path], kind: str = "subpath") -> str:
    """Return a rule, or nothing if there are no paths, since a rule without any would apply to all."""
    filters = " ".join(f"({kind} {json.dumps(str(path), ensure_ascii=False)})" for path in paths)
    return filters and f"({action} {filters})"
