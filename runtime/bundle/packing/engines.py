"""Engines for the target. None is tuned to a CPU here: each chooses its code as it starts, or is built over there."""

import shutil
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.models import offline
from inhouse.models.fetching.steps import making
from inhouse.models.progress import Progress
from inhouse.runtime.bundle.install import SOURCE
from inhouse.runtime.bundle.packing import portable, wheels
from inhouse.runtime.bundle.packing.contents import LICENCE, BundleContents, Component, kept, together
from inhouse.runtime.bundle.packing.interpreter import record_packages, recorded_packages
from inhouse.runtime.bundle.packing.target import platform_of
from inhouse.runtime.bundle.packing.writing import tree
from inhouse.serving.engines.environments import REQUIREMENTS
from inhouse.serving.engines.llama import release
from inhouse.serving.engines.llama.build import SERVER, TAG, VERSION, LlamaCpp
from inhouse.serving.engines.llama.ways import TOOLS, UBUNTU_22, UBUNTU_24, Build, Release, Way, ways
from inhouse.serving.planning.kinds import LLAMA_SERVER, EngineName, against_vllm

PLACE = f"engines/{SERVER}"
ON_UBUNTU_22 = ("ubuntu-x64", "ubuntu-vulkan-x64")


def require_possible(engine: EngineName, host: Host, here: Host) -> None:
    if engine == "llama-cpp-python":
        raise UsageProblem(
            "llama-cpp-python has no wheel to pack.", f"Take {LLAMA_SERVER}, which runs the same models."
        )
    if engine == "vllm" and (reason := against_vllm(host)):
        raise Problem(reason, "Name the target with --for, or take another engine.")
    if engine != LLAMA_SERVER and host.system != here.system:
        cause = f"pip cannot tell on {here.system} what {engine} needs on {host.system}."
        raise Problem(cause, f"Make the bundle on {host.system}, or add: --engine {LLAMA_SERVER}")


def engine_for(engine: EngineName, host: Host, here: Host, cache: Path, progress: Progress) -> BundleContents:
    if engine != LLAMA_SERVER:
        return wheels.of_engine(engine, REQUIREMENTS[engine], host, cache, progress)
    llama = LlamaCpp(cache.resolve(), host)  # A toolchain and a build hold their paths, and a link may go.
    *first, last = ways_across(host, here)
    for way in first:
        try:
            return _get_by(way, llama, here, progress)
        except offline.Refused:
            raise
        except Problem as problem:
            progress.note(f"{problem.cause}\nTrying another way to get {SERVER}.")
    return _get_by(last, llama, here, progress)


def ways_across(host: Host, here: Host) -> list[Way]:
    """Return the ways to get llama-server for the target, best first.

    A build with a toolchain is made here, and one without on the target. No GPU is passed over.
    """
    own = ways(host) or ways(host, "cpu")
    if own[0].backend == "cpu":  # Ours comes first, since it needs no library of the target's but glibc.
        own = [Build("cpu", TOOLS), *own]
    there: list[Way] = [way for way in own if isinstance(way, Build) and not way.toolchain]
    is_alike = platform_of(host) == platform_of(here) and host.system == "Linux"
    ready = [way for way in own if way not in there and (is_alike or isinstance(way, Release))]
    found = sorted([*ready, *there], key=lambda way: way.backend != own[0].backend)
    if not found:
        raise Problem(
            f"No {SERVER} for the {host.gpus[0].name} can be made on {here.system} on {here.machine}.",
            f"Make the bundle on {host.system} on {host.machine}, or install the card's toolkit on the target.",
        )
    return found


def _get_by(way: Way, llama: LlamaCpp, here: Host, progress: Progress) -> BundleContents:
    if isinstance(way, Release):
        found = _official(way, llama.cache, progress)
    elif way.toolchain:
        found = _built(way, llama, here, progress)
    else:
        progress.note(f"{SERVER} goes as source. To build it, the target needs a C++ compiler, CMake and make.")
        source = llama.source(progress)
        files = dict(tree(source, f"{SOURCE}/{source.relative_to(llama.cache)}"))
        found = BundleContents(files, growth=2**30)
    source = llama.source(progress)
    texts = (file for pattern in ("*", "licenses/*", "vendor/**/*") for file in source.glob(pattern) if file.is_file())
    licences = {f"licences/llama.cpp/{file.relative_to(source)}": file for file in texts if LICENCE.match(file.name)}
    component = Component(
        "llama.cpp", TAG, "MIT", f"pkg:github/ggml-org/llama.cpp@{TAG}", "application", bool(licences)
    )
    return together([found, BundleContents(licences, (component,))])


def _official(way: Release, cache: Path, progress: Progress) -> BundleContents:
    folder = kept(cache, SERVER, TAG, way)
    with making(folder, progress) as draft:
        if draft:
            release.install(way, TAG, draft, draft.with_suffix(".parts"), progress)
    cuda = [Component("cuda-runtime", way.platform.split("-")[2], "NVIDIA CUDA EULA")] if way.backend == "cuda" else []
    return BundleContents(dict(tree(folder, PLACE)), tuple(cuda), _glibc_for(way))


def _built(way: Build, llama: LlamaCpp, here: Host, progress: Progress) -> BundleContents:
    cards = sorted({gpu.compute_capability for gpu in llama.host.gpus if gpu.kind == way.backend})
    recipe = (VERSION, way, here.machine, cards, portable.OPTIONS, portable.VARIANTS)
    folder = kept(llama.cache, SERVER, *recipe)
    with making(folder, progress) as draft:
        if draft:
            (draft / "bin").mkdir()
            objects = draft.with_suffix(".objects")
            prefix = portable.compile_into(draft / "bin", way, llama, here, objects, progress)
            record_packages(prefix, draft, {file.name for file in (draft / "bin").iterdir()})
            shutil.rmtree(objects)
    files = dict([*tree(folder / "bin", PLACE), *tree(folder / "licences", "licences")])
    return BundleContents(files, tuple(recorded_packages(folder)))


def _glibc_for(way: Release) -> tuple[int, ...]:
    return UBUNTU_22 if way.platform in ON_UBUNTU_22 else UBUNTU_24
