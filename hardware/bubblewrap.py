"""Whether bubblewrap can make namespaces on this host."""

import functools
import subprocess

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem

ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
KERNEL_FILES = ("--proc", "/proc", "--dev", "/dev")


@functools.cache
def require() -> None:
    programs.require("bwrap", purpose="The sandbox")
    trial = ["bwrap", *ISOLATION, "--ro-bind", "/", "/", *KERNEL_FILES, "/bin/sh", "-c", ":"]
    result = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if result.returncode:
        raise Problem(
            f"bubblewrap cannot make a sandbox here: {result.stderr.strip()}",
            "Allow unprivileged user namespaces. On Ubuntu 24.04, run: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0. In Docker, add: "
            "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined",
        )
