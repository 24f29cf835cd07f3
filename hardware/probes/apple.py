"""Apple silicon, whose GPU may use only a part of the RAM."""

import ctypes
import platform
import subprocess
from collections.abc import Iterator

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu

LEAST_SHARE = 2 / 3
"""The smallest share of the RAM that Metal is known to allow. Its limit differs by machine and by release of macOS."""


def probe() -> Iterator[Gpu | Problem]:
    """Yield the GPU of an Apple silicon Mac, and a Problem for anything that is wrong with its set-up."""
    if platform.system() != "Darwin" or sysctl("hw.optional.arm64") != "1":
        return
    if sysctl("sysctl.proc_translated") == "1":
        yield Problem("This Python runs under Rosetta, so what it builds is slow.", "Install an arm64 Python.")
    limit = int(sysctl("iogpu.wired_limit_mb") or 0) * 2**20 or working_set()
    if not limit:
        limit = int(int(sysctl("hw.memsize")) * LEAST_SHARE)
        yield Problem(
            "Metal did not give its memory limit, so two thirds of RAM is assumed.",
            "To set the limit, run: sudo sysctl iogpu.wired_limit_mb=SIZE",
        )
    yield Gpu(sysctl("machdep.cpu.brand_string"), limit, limit, shares_ram=True, kind="metal", integrated=True)


def sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def working_set() -> int:
    """Return the default device's recommendedMaxWorkingSetSize, or 0 if there is no such device."""
    # Metal has no default device unless this is loaded.
    ctypes.CDLL("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics")
    metal = ctypes.CDLL("/System/Library/Frameworks/Metal.framework/Metal")
    objc = ctypes.CDLL("/usr/lib/libobjc.A.dylib")
    metal.MTLCreateSystemDefaultDevice.restype = ctypes.c_void_p
    objc.sel_registerName.restype = ctypes.c_void_p
    objc.objc_msgSend.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    objc.objc_msgSend.restype = ctypes.c_uint64
    selector = objc.sel_registerName(b"recommendedMaxWorkingSetSize")
    return int(objc.objc_msgSend(metal.MTLCreateSystemDefaultDevice(), selector))
