"""A build of the pinned llama-server for other machines: it needs only an old glibc, and chooses its CPU code."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.models.fetching.steps import require_space, run_step
from inhouse.models.progress import Progress
from inhouse.serving.engines.llama import build
from inhouse.serving.engines.llama.build import SERVER, LlamaCpp
from inhouse.serving.engines.llama.toolchain import toolchain
from inhouse.serving.engines.llama.ways import Build

SYSROOTS = {"x86_64": "sysroot_linux-64=2.28", "aarch64": "sysroot_linux-aarch64=2.28"}
VARIANTS = {
    "x86_64": ("x64", "sandybridge", "haswell", "alderlake", "skylakex", "zen4"),
    "aarch64": ("armv8.0_1", "armv8.2_2", "armv8.6_1"),
}
"""The first runs on any processor. llama.cpp has more, but each costs a compile and adds little to its neighbour."""
OPTIONS = (
    *("-DGGML_NATIVE=OFF", "-DBUILD_SHARED_LIBS=ON", "-DGGML_BACKEND_DL=ON"),
    *("-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON", "-DCMAKE_INSTALL_RPATH=$ORIGIN"),
)
PROJECT = """
foreach(target llama-common mtmd cpp-httplib server-context llama-server-impl)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL target_compile_options ${target} PRIVATE -O1)")
endforeach()
"""
"""These do no arithmetic, and optimising them fully is a third of the build."""


def compile_into(folder: Path, way: Build, llama: LlamaCpp, here: Host, objects: Path, progress: Progress) -> Path:
    """Build for the host of `llama`, and return the toolchain.

    `objects` outlives an interruption, so that the build resumes.
    """
    tree = llama.source(progress)
    prefix = toolchain((*way.toolchain, SYSROOTS[here.machine]), llama.cache, progress)
    require_space(llama.cache, build.DISK, "Building llama.cpp")
    objects.mkdir(parents=True, exist_ok=True)
    project = objects / "project.cmake"
    project.write_text(PROJECT)
    # The last value of an option counts, and the toolchain's path for libraries is not there on another machine.
    options = [*build.OPTIONS, *llama.options(way, prefix), *OPTIONS, f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={project}"]
    cmake = ["/usr/bin/env", f"PATH={prefix / 'bin'}:{os.defpath}", "cmake"]
    jobs = max(1, min(here.cores, here.ram_free // build.RAM_PER_COMPILER))
    remedy = f"Fix that, delete {objects} and try again."
    # The server would depend on every variant, so it is configured with none.
    for switch, what, targets in [
        ("ON", "llama.cpp's code for each kind of CPU", [f"ggml-cpu-{name}" for name in VARIANTS[here.machine]]),
        ("OFF", "a llama-server for other machines", [SERVER]),
    ]:
        cpu = [f"-DGGML_CPU={switch}", f"-DGGML_CPU_ALL_VARIANTS={switch}"]
        run_step("Configuring llama.cpp", [*cmake, "-S", tree, "-B", objects, *options, *cpu], progress, remedy)
        make = [*cmake, "--build", str(objects), "-j", str(jobs), "--target", *targets]
        run_step(f"Building {what} (once)", make, progress, remedy)
    _gather(objects / "bin", prefix, folder)
    return prefix


def _gather(built: Path, prefix: Path, folder: Path) -> None:
    """Copy the server, its back ends, and each library that they load from the build or the toolchain."""
    programs = [built / SERVER, *(file for file in built.glob("libggml-*.so") if not file.is_symlink())]
    variables = {"PATH": os.defpath, "LD_LIBRARY_PATH": f"{built}:{prefix / 'lib'}"}
    loaded = subprocess.run(["ldd", *programs], env=variables, capture_output=True, text=True, check=True).stdout
    libraries = map(Path, set(re.findall(r"=> (/.*) \(0x", loaded)))
    for file in (*programs, *(each for each in libraries if each.is_relative_to(built) or each.is_relative_to(prefix))):
        shutil.copy(file, folder / file.name)
