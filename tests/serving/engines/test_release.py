"""How a host gets llama-server: the choice of a way, and official builds from a mock of their server."""

import hashlib
import io
import json
import tarfile
from dataclasses import replace

import pytest

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu
from inhouse.models import offline
from inhouse.serving.engines.llama import build, release
from inhouse.serving.engines.llama.build import NATIVE, SERVER, TAG, LlamaCpp
from inhouse.serving.engines.llama.devices import reachable
from inhouse.serving.engines.llama.ways import Release, ways
from tests.hardware.hosts import GIB, host
from tests.models.loopback import serving
from tests.models.recorded_progress import RecordedProgress

RTX = Gpu("NVIDIA GeForce RTX 4090", 24 * GIB, 23 * GIB, (8, 9), "550.54")
RADEON = Gpu("AMD gfx1100", 24 * GIB, 23 * GIB, kind="rocm")
CUDA, ROCM, VULKAN = "ubuntu-cuda-12.8-x64", "ubuntu-rocm-10.0-x64", "ubuntu-vulkan-x64"
CPU = "ubuntu-x64"


def machine(gpu=RTX, **more):
    return replace(host(), **{"gpus": (gpu,), "glibc": (2, 39), **more})


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        (machine(), [CUDA, "private cuda", VULKAN]),
        (machine(nvcc="nvcc", wsl=True), [CUDA, "cuda", "private cuda"]),
        (machine(glibc=(2, 34)), ["private cuda"]),
        (machine(replace(RTX, compute_capability=(8, 0))), ["private cuda", VULKAN]),
        (machine(replace(RTX, compute_capability=(8, 0), driver="570.1")), [CUDA, "private cuda", VULKAN]),
        (machine(replace(RTX, driver="470.1")), [VULKAN]),
        (
            machine(replace(RTX, compute_capability=(12, 1), driver="580.9"), machine="aarch64"),
            ["ubuntu-cuda-13.5-arm64", "private cuda", "ubuntu-vulkan-arm64"],
        ),
        (machine(RADEON), [VULKAN, "private vulkan"]),
        (machine(RADEON, hipconfig="hipconfig"), [ROCM, "rocm", VULKAN, "private vulkan"]),
        (machine(replace(RTX, kind="metal"), system="Darwin", glibc=()), ["macos-arm64", "metal"]),
        (machine(gpus=()), [CPU, "cpu"]),
        (machine(gpus=(), machine="aarch64"), ["ubuntu-arm64", "cpu"]),
        (machine(gpus=(), glibc=(2, 34)), ["cpu"]),
    ],
)
def test_the_ways_suit_the_card_its_driver_and_the_c_library(described, expected):
    def named(way):
        return way.platform if isinstance(way, Release) else "private " * bool(way.toolchain) + way.backend

    assert list(map(named, ways(described))) == expected


def test_every_name_is_one_that_upstream_publishes(llama_source):
    published = (llama_source / ".github/workflows/release-publish.yml").read_text()
    names = (CPU, CUDA, ROCM, VULKAN, "ubuntu-arm64", "ubuntu-vulkan-arm64", "ubuntu-cuda-13.5-arm64")
    assert all(f"-bin-{name}.tar.gz" in published for name in names)


class Releases:
    def __init__(self):
        self.archives, self.digests, self.garble = {}, True, lambda data: data

    def add(self, name, files, links=()):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as tar:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
            for path, target in links:
                member = tarfile.TarInfo(path)
                member.type, member.linkname = tarfile.SYMTYPE, target
                tar.addfile(member)
        self.archives[f"{name}.tar.gz"] = data.getvalue()

    def add_server(self, platform, script):
        files = {f"llama-{TAG}/{SERVER}": f"#!/bin/sh\n{script}\n", f"llama-{TAG}/libggml.so.1": "ggml"}
        self.add(f"llama-{TAG}-bin-{platform}", files, [(f"llama-{TAG}/libggml.so", "libggml.so.1")])

    def __call__(self, exchange):
        if exchange.path != f"/tags/{TAG}":
            exchange.send(200, self.garble(self.archives[exchange.path[1:]]))
            return
        assets = [
            {"name": name, "size": len(data), "browser_download_url": f"{self.url}/{name}"}
            | {"digest": f"sha256:{hashlib.sha256(data).hexdigest()}" if self.digests else None}
            for name, data in self.archives.items()
        ]
        exchange.send(200, json.dumps({"assets": assets}).encode())


@pytest.fixture
def releases(monkeypatch, install):
    """A build is recorded and fails."""
    mock = Releases()
    mock.builds = []

    def no_build(self, way, draft, progress):
        mock.builds.append(way)
        raise Problem("No build here.", "")

    monkeypatch.setattr(LlamaCpp, "build", no_build)
    monkeypatch.setattr(build.programs, "require", lambda *programs, purpose: None)
    mock.add_server(CUDA, "[ -e ${0%/*}/libcudart.so.12 ] && echo '  CUDA0: RTX 4090 (24080 MiB, 23000 MiB free)'")
    mock.add(f"cudart-llama-{TAG}-bin-{CUDA}", {"cudart/libcudart.so.12": "runtime", "../../escaped": "?"})
    with serving(mock) as mock.url:
        monkeypatch.setenv(release.MIRROR, mock.url)
        yield mock


def test_a_driver_alone_gets_an_engine_that_sees_the_card(releases, tmp_path):
    llama = LlamaCpp(tmp_path / "cache", machine())
    assert reachable(llama) == (machine(), "")
    server = llama.get(SERVER, RecordedProgress())
    assert [gpu.device for gpu in reachable(llama)[0].gpus] == ["CUDA0"]
    assert (server.with_name("libggml.so").read_text(), releases.builds) == ("ggml", [])
    assert list(tmp_path.rglob("escaped")) == [server.with_name("escaped")]
    assert [path for path in llama.cache.iterdir() if path.is_dir()] == [server.parent]


@pytest.mark.parametrize(
    ("fault", "said"),
    [({"garble": lambda data: data[::-1]}, "failed its checksum"), ({"digests": False}, "with a SHA-256")],
)
def test_what_cannot_be_verified_is_never_run_and_nothing_is_compiled_in_its_place(releases, tmp_path, fault, said):
    vars(releases).update(fault)
    releases.add_server(VULKAN, "")
    llama, progress = LlamaCpp(tmp_path, machine()), RecordedProgress()
    with pytest.raises(Problem, match=said):
        llama.get(SERVER, progress)
    (note,) = progress.notes
    assert all(words in note for words in ("inhouse engines install --build", "6.0 GiB"))
    assert (releases.builds, llama.find(SERVER)) == ([], None)


def test_a_build_that_is_asked_for_tries_each_compiler_and_no_release(releases, tmp_path):
    described = machine(nvcc="nvcc")
    with pytest.raises(Problem, match="No build here"):
        LlamaCpp(tmp_path, described).install(RecordedProgress(), from_source=True)
    assert releases.builds == ways(described)[1:3]


@pytest.mark.parametrize(
    ("platform", "gpus", "library", "remedy"),
    [
        (CUDA, (RTX,), "libgomp.so.1", "install -y libgomp1"),
        (CPU, (), "libgomp.so.1", "install -y libgomp1"),
        (CUDA, (RTX,), "libcuda.so.1", "NVIDIA's driver"),
    ],
)
def test_a_missing_library_is_named_and_the_build_is_kept(releases, tmp_path, platform, gpus, library, remedy):
    complaint = f"error while loading shared libraries: {library}: cannot open shared object file"
    releases.add_server(platform, f"[ -e {tmp_path}/installed ] || {{ echo '{complaint}' >&2; exit 127; }}")
    llama = LlamaCpp(tmp_path / "cache", machine(gpus=gpus))
    with pytest.raises(Problem, match=remedy):
        llama.get(SERVER, RecordedProgress())
    (tmp_path / "installed").touch()
    releases.archives.clear()
    assert (llama.install(RecordedProgress()).name.endswith(platform), releases.builds) == (True, [])


@pytest.mark.parametrize("script", ["echo 'version GLIBCXX_3.4.32 not found' >&2; exit 1", "echo '  (none)'"])
def test_a_release_for_rocm_that_does_not_work_gives_way_to_vulkan(releases, tmp_path, script):
    releases.add_server(ROCM, script)
    releases.add_server(VULKAN, "echo '  Vulkan0: Radeon (24560 MiB, 24000 MiB free)'")
    llama = LlamaCpp(tmp_path, machine(RADEON, hipconfig="hipconfig"))
    assert llama.get(SERVER, RecordedProgress()).parent.name.endswith(VULKAN)


def test_the_back_end_that_was_installed_last_is_used(releases, tmp_path):
    releases.add_server(VULKAN, "")
    llama = LlamaCpp(tmp_path, machine())
    for backend, platform in [("cuda", CUDA), ("vulkan", VULKAN), (None, CUDA)]:
        llama.install(RecordedProgress(), backend)
        assert llama.find(SERVER).parent.name.endswith(platform)


@pytest.fixture
def on_a_cpu(releases, tmp_path, monkeypatch):
    """The engine of a host without a card, where a build is recorded and succeeds."""

    def compile_into(self, way, draft, progress):
        releases.builds.append(way)
        (draft / SERVER).write_text("#!/bin/sh\n")
        (draft / SERVER).chmod(0o755)

    monkeypatch.setattr(LlamaCpp, "build", compile_into)
    return LlamaCpp(tmp_path, machine(gpus=()))


def test_a_cpu_gets_the_official_build_at_once_and_is_offered_a_native_one_once(releases, on_a_cpu):
    releases.add_server(CPU, "")
    progress = RecordedProgress()
    assert on_a_cpu.get(SERVER, progress).parent == on_a_cpu.install(progress)
    assert (on_a_cpu.find(SERVER).parent.name.endswith(CPU), releases.builds) == (True, [])
    (note,) = progress.notes
    assert "--build" in note


def test_a_native_build_stays_in_use_whatever_is_installed_after_it(releases, on_a_cpu):
    releases.add_server(CPU, "")
    official = on_a_cpu.install(RecordedProgress())
    native = on_a_cpu.install(RecordedProgress(), from_source=True)
    assert on_a_cpu.install(RecordedProgress()) == native != official
    other_processor = replace(host(instruction_sets=("avx",)), glibc=(2, 39))
    assert replace(on_a_cpu, host=other_processor).install(RecordedProgress()) == official
    assert on_a_cpu.find(SERVER) == native / SERVER


@pytest.mark.parametrize("script", [None, "echo 'libssl.so.3: cannot open shared object file' >&2; exit 127"])
def test_a_cpu_that_cannot_have_the_official_build_compiles_as_it_said_it_would(releases, on_a_cpu, script):
    if script:
        releases.add_server(CPU, script)
    progress = RecordedProgress()
    assert "failing that one compiled" in on_a_cpu.intent
    assert "-cpu-" in on_a_cpu.get(SERVER, progress).parent.name
    (note,) = progress.notes
    assert (releases.builds, "libssl" in note) == ([NATIVE], bool(script))


@pytest.mark.parametrize("is_here", [True, False])
def test_offline_a_cpu_counts_on_the_official_build_only_if_it_is_here(releases, on_a_cpu, is_here):
    releases.add_server(CPU, "")
    if is_here:
        on_a_cpu.install(RecordedProgress())
    offline.impose(offline.Policy("a test"))
    assert (bool(on_a_cpu.find(SERVER)), on_a_cpu.first_way != NATIVE) == (is_here, is_here)
