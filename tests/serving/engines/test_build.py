"""Finding or building llama.cpp's programs, with scripts in place of the compiler and pip."""

import re
import shutil
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.gpu import Gpu
from inhouse.serving.engines.llama import build
from inhouse.serving.engines.llama.build import PROGRAMS, QUANTIZE, SERVER, LlamaCpp
from inhouse.serving.engines.llama.ways import CUDA_PARTS, Build
from tests.hardware.hosts import host
from tests.models.recorded_progress import RecordedProgress


@pytest.fixture
def llama(tmp_path, install, monkeypatch):
    """On a host without programs, where pip hands over a tiny source package."""
    (tmp_path / "package/vendor/llama.cpp").mkdir(parents=True)
    with tarfile.open(tmp_path / "package.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "package", "package")
    pip = install("pip", f"for folder; do :; done; cp {tmp_path}/package.tar.gz $folder")
    monkeypatch.setattr(build, "PIP", (str(pip),))
    return lambda machine=None, own=None: LlamaCpp(tmp_path / "cache", machine or host(), own)


@pytest.fixture
def cmake_log(tmp_path, install):
    """Installs a tool chain. Its build fails while a file named `broken` lies beside the log."""
    install("c++")
    install("make")
    install(
        "cmake",
        f"""echo "$@" >> {tmp_path}/log
        [ $1 = --build ] || exit 0
        [ -e $2/object ] && echo resumed >> {tmp_path}/log
        touch $2/object
        [ -e {tmp_path}/broken ] && echo 'cc1plus: out of memory' && exit 1
        mkdir $2/bin; cd $2/bin; for name in {" ".join(PROGRAMS)}; do echo '#!/bin/sh' > $name; done; chmod +x *""",
    )
    return tmp_path / "log"


def server_of(llama):
    return llama.get(SERVER, RecordedProgress())


def test_a_missing_compiler_is_said_before_any_download(llama):
    with pytest.raises(Problem, match=r"needs c\+\+ and cmake and make.*\nRun: .*g\+\+ cmake make"):
        server_of(llama())
    assert not llama().cache.exists()


def test_the_engine_is_built_once_and_tuned_to_the_host(llama, cmake_log):
    server = server_of(llama())
    assert "-DGGML_NATIVE=ON" in cmake_log.read_text()
    cmake_log.unlink()
    assert llama().get(QUANTIZE, RecordedProgress()) == server.with_name(QUANTIZE)
    assert not cmake_log.exists()
    assert llama(host(instruction_sets=("avx2", "avx512f"))).find(SERVER) is None


@pytest.mark.parametrize(("cards", "cuda"), [([24], True), ([], False)])
def test_cuda_is_built_only_for_a_card(llama, cmake_log, install, cards, cuda):
    server_of(llama(replace(host(cards_gib=cards), nvcc=str(install("nvcc")))))
    assert ("-DGGML_CUDA=ON" in cmake_log.read_text()) == cuda


def test_a_card_with_no_toolkit_and_no_release_is_built_for_with_a_private_toolchain(llama, cmake_log, monkeypatch):
    prefix, asked = cmake_log.parent, []
    monkeypatch.setattr(build, "toolchain", lambda packages, *_: asked.extend(packages) or prefix)
    (prefix / "bin/c++").unlink()
    assert "-cuda-" in str(server_of(llama(host(cards_gib=[24]))))
    assert "cuda-nvcc" in asked
    assert f"-DCMAKE_CUDA_COMPILER={prefix}/bin/nvcc -DCMAKE_CUDA_ARCHITECTURES=89-real" in cmake_log.read_text()


def test_ninja_takes_the_place_of_a_missing_make(llama, cmake_log, install):
    install("ninja").with_name("make").unlink()
    server_of(llama())
    assert "-GNinja" in cmake_log.read_text()


@pytest.mark.parametrize(("ram", "jobs"), [(64, 8), (3, 2), (1, 1)])
def test_no_more_compilers_run_than_memory_holds(llama, cmake_log, ram, jobs):
    server_of(llama(host(ram_gib=ram, cores=8)))
    assert f"-j {jobs} " in cmake_log.read_text()


def test_a_failed_build_leaves_no_engine_and_the_next_one_resumes(llama, cmake_log):
    cmake_log.with_name("broken").touch()
    with pytest.raises(Problem, match="cc1plus: out of memory"):
        server_of(llama())
    assert llama().find(SERVER) is None
    cmake_log.with_name("broken").unlink()
    assert server_of(llama()).exists()
    assert "resumed" in cmake_log.read_text()
    assert not list(llama().cache.rglob("object"))


def test_a_failed_download_leaves_no_source(llama, cmake_log, install):
    install("pip", "echo 'ERROR: the hashes do not match'; exit 1")
    with pytest.raises(Problem, match="hashes do not match"):
        server_of(llama())
    assert {path.suffix for path in llama().cache.iterdir()} <= {".lock"}


def test_too_little_disk_is_said_before_the_build(llama, cmake_log, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=2**20))
    with pytest.raises(Problem, match="INHOUSE_HOME"):
        server_of(llama())
    assert not cmake_log.exists()


def test_a_server_on_path_spares_the_build(llama, install):
    own = install(SERVER)
    assert server_of(llama()) == own


def test_the_users_named_server_comes_before_our_build(llama, cmake_log, install):
    ours, own = server_of(llama()), install("my-server")
    assert (server_of(llama(own=own)), llama(own=own).find(QUANTIZE)) == (own, ours.with_name(QUANTIZE))


def test_a_named_server_that_cannot_be_run_is_wrong_usage(llama, tmp_path):
    (tmp_path / "plain").touch()
    for own in (tmp_path / "absent", tmp_path / "plain", tmp_path):
        with pytest.raises(UsageProblem, match="not an executable file"):
            server_of(llama(own=own))


def test_a_build_for_rocm_is_told_where_its_compiler_is(llama, cmake_log, install, monkeypatch):
    for name in ("HIPCXX", "HIP_PATH"):
        monkeypatch.delenv(name, raising=False)
    hipconfig = install("hipconfig", "[ $1 = -l ] && echo /rocm/llvm/bin || echo /rocm")
    install("cmake", f"echo $HIPCXX $HIP_PATH > {cmake_log}; exit 1")
    machine = replace(host(), gpus=(Gpu("AMD gfx1100", 1, 1, kind="rocm"),), hipconfig=str(hipconfig))
    with pytest.raises(Problem, match="Configuring"):
        llama(machine).build(Build("rocm"), cmake_log.parent / "draft", RecordedProgress())
    assert cmake_log.read_text() == "/rocm/llvm/bin/clang /rocm\n"


def test_the_private_toolchain_has_each_of_nvidias_headers_that_the_pinned_source_includes(llama_source):
    packages = {"cuda": "cuda-cudart-dev", "cublas": "libcublas-dev", "nvml": "cuda-nvml-dev"}
    sources = "".join(file.read_text() for file in (llama_source / "ggml/src/ggml-cuda").rglob("*.*"))
    libraries = set(re.findall(r"#include <((?:cu|nv)[a-z]+)\w*\.h>", sources))
    assert libraries == packages.keys()
    assert set(packages.values()) <= set(CUDA_PARTS)
