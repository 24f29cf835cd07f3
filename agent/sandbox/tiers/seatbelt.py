"""The Seatbelt tier, for macOS."""

import contextlib
import functools
import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers.base import Launch
from inhouse.agent.sandbox.tiers.on_host import WithPrivateHome, supervised
from inhouse.hardware import scratch
from inhouse.hardware.errors import Problem

PROGRAM = "/usr/bin/sandbox-exec"
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/opt", "/nix/store", "/System", "/Library/Apple", "/Library/Developer"),
    *("/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app", "/private/etc", "/private/var/select"),
    *("/private/var/db/timezone", "/private/var/db/dyld", "/private/var/db/xcode_select_link"),
    "/Library/Preferences/com.apple.dt.Xcode.plist",  # It says that Xcode's licence was accepted.
)
USER_FOLDERS = (65536, 65537, 65538)
"""The numbers by which confstr gives the user's folders under /var/folders: for data, temporary files and caches."""
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper", "/dev/fd")
BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata file-test-existence ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.bsd.dirhelper"))
(allow mach-lookup (global-name "com.apple.system.notification_center") (global-name "com.apple.logd"))
(allow ipc-posix-shm-read* (ipc-posix-name "apple.shm.notification_center"))
(allow system-mac-syscall (mac-policy-name "vnguard"))
(allow file-read* (literal "/"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
RUNTIMES = """(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.PowerManagement.control"))"""
"""What Java and other runtimes ask about the processor and the power supply as they start."""
TERMINALS = """(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$")
    (extension "com.apple.sandbox.pty")))"""
"""Only a terminal that was opened inside the sandbox has that extension, so the user's own stay out of reach."""
NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd"))"""


def require() -> None:
    """Raise a Problem unless Seatbelt works here, and knows every word of the rules that all profiles have."""
    profile = "\n".join([BASE, RUNTIMES, TERMINALS, NETWORK, "(allow file-read* file-map-executable)"])
    try:
        trial = subprocess.run([PROGRAM, "-p", profile, "/usr/bin/true"], capture_output=True)
        fault = trial.returncode and trial.stderr.decode(errors="replace").strip()
    except OSError as error:
        fault = str(error)
    if fault != 0:
        raise Problem(f"Seatbelt cannot make a sandbox here: {fault}", "It takes macOS, outside any other sandbox.")


class Seatbelt(WithPrivateHome):
    name = "seatbelt"
    gaps = "a process that starts a session of its own from outliving its command, a kernel exploit, or a full disk"
    protects_workspace = True

    @functools.cached_property
    def user_folders(self) -> list[Path]:
        """Folders of this sandbox's own, inside those to which Apple's compilers write whatever TMPDIR says.

        The whole of those is not opened, since programs outside trust what is there, such as xcrun's list of tools.
        """
        made = []
        for number in USER_FOLDERS:
            with contextlib.suppress(OSError):
                if parent := os.confstr(number):
                    folder = Path(parent).resolve() / self.scratch.name
                    folder.mkdir(mode=0o700)
                    self.stack.callback(scratch.remove, folder)
                    made.append(folder)
        return made

    @property
    def environment(self) -> dict[str, str]:
        own = {"DIRHELPER_USER_DIR_SUFFIX": self.scratch.name, "xcrun_db": str(self.own / "tmp/xcrun_db")}
        return super().environment | own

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
        settings = self.view.settings_for(is_offline=protected.is_offline)
        granted = [folder for folder in self.writable if folder != self.own]
        covers = [folder.resolve() for folder in self.covers]
        shown = [*self.readable, *self.writable]
        within = [folder for folder in shown if not set(covers).isdisjoint(folder.parents)]
        rules = [
            BASE,
            RUNTIMES,
            TERMINALS,
            NETWORK if settings.network else "",
            _rule("allow file-read* file-map-executable", [*SYSTEM, *shown]),
            _rule("deny file-read-data", covers),
            _rule("allow file-read-data", within),
            _rule("allow file-read* file-write* file-ioctl", [*DEVICES, *self.writable]),
            _rule("allow file-read* file-write* file-map-executable", self.user_folders),
            _rule("deny file-write-unlink", self.user_folders, "literal"),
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
