"""The Python environments of the engines other than llama-server, each at pinned versions."""

import json
import sys
import venv
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.digests import fingerprint
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.hardware.probes import compiler
from inhouse.models import offline, shipped
from inhouse.models.fetching.steps import PIP, PIP_REMEDY, making, require_space, run_step
from inhouse.models.progress import Progress
from inhouse.serving.engines.llama import build
from inhouse.serving.engines.process import ask_devices
from inhouse.serving.planning.kinds import EngineName, against_vllm, can_use

WORKER = ("outlines==1.3.3", "llguidance==1.9.1", "fastapi==0.168.5", "uvicorn==0.58.0")
OPENBLAS = ("scipy-openblas32==0.3.23.293.2",) if sys.platform == "linux" else ()
"""The last release whose functions have the usual names, so that they stand in for those of MLX's slow BLAS."""
REQUIREMENTS: dict[str, tuple[str, ...]] = {
    "vllm": ("vllm==0.32.0", "ray==2.61.0"),
    "mlx": ("mlx[cpu]==0.32.5", "mlx-lm==0.32.2", "transformers==5.27.1", *OPENBLAS, *WORKER),
    "transformers": ("torch==2.13.0", "transformers==5.27.1", "accelerate==1.16.0", *WORKER),
    "llama-cpp-python": (f"{build.PACKAGE}=={build.VERSION}", *WORKER),
}
DISK_GIB = {"vllm": 14, "mlx": 1, "transformers": 7, "llama-cpp-python": 2}
TORCH_SEES = "import torch; n = torch.cuda.device_count() if torch.cuda.is_available() else torch.mps.device_count()"
SEES = {
    "vllm": f"import importlib.util as u; assert u.find_spec('vllm'), 'vllm is missing'; {TORCH_SEES}",
    "mlx": "import outlines, mlx.core as mx; n = int(mx.metal.is_available())",
    "transformers": f"import outlines; {TORCH_SEES}",
    "llama-cpp-python": "import outlines, llama_cpp as c; c.llama_backend_init(); n = c.llama_supports_gpu_offload()",
}
"""Programs that load each engine's native library, and count the GPUs that it sees."""
ANSWER_SECONDS = 300
FORMAT = 1


@dataclass(frozen=True)
class Environment:
    engine: EngineName
    cache: Path
    host: Host

    @property
    def version(self) -> str:
        main_package = 1 if self.engine == "transformers" else 0  # Its first requirement is torch.
        return REQUIREMENTS[self.engine][main_package].partition("==")[2]

    @property
    def own(self) -> Path | None:
        """Return the Python of an environment that the user has made and named, if there is one."""
        try:
            return Path(json.loads(self._own_record.read_bytes())["python"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def find(self) -> Path | None:
        """Return the engine's Python: the user's own, else the one that we installed, else a bundle's."""
        if own := self.own:
            return own
        if self._folder.exists():
            return self._folder / "bin/python"
        return shipped.find("engines", self.engine, "bin/python")

    def require_installable(self) -> None:
        offline.before_download(f"{self.engine}'s packages")
        reason = against_vllm(self.host) if self.engine == "vllm" else ""
        if reason:
            remedy = f"The other engines do without. For a build of your own, run: {self._adopt_command}"
            if self.host.missing_for_triton:
                remedy = f"Run: {programs.install_command(self.host.missing_for_triton)}\n{remedy}"
            raise Problem(reason, remedy)
        if self.engine == "llama-cpp-python":
            programs.require("c++", purpose="Building llama-cpp-python")

    def require_compiler(self) -> None:
        """Prove that the engine's Python can compile a module, if the engine will do that on this host."""
        if self.engine != "vllm" or not self.host.gpus:
            return
        remedy = f"Run: {programs.install_command(['gcc', 'Python.h'])}\nOr use: --engine llama-server"
        command = [str(self.find() or sys.executable), "-I", compiler.__file__]
        result = ask_devices(self.engine, command, ANSWER_SECONDS, remedy)
        if result.returncode:
            lines = result.stderr.strip().splitlines()
            reason = next((line for line in lines if "error" in line.lower()), f"status {result.returncode}")
            raise Problem(f"vLLM compiles modules as it loads, and that fails here: {reason[:300]}", remedy)

    def get(self, progress: Progress) -> Path:
        """Return the engine's Python, installing the environment if there is none."""
        if python := self.find():
            return python
        self.require_installable()
        with making(self._folder, progress) as draft:
            if draft:
                require_space(draft, DISK_GIB[self.engine] * 2**30, f"Installing {self.engine}")
                venv.create(draft, symlinks=True)
                install = [*self._build_prefix, *PIP, "--python", str(draft), "install", "--no-compile"]
                if self._build_prefix:  # The bindings never load this library, which is most of the build.
                    cmake_file = draft / "less.cmake"
                    cmake_file.write_text("set(LLAMA_BUILD_COMMON OFF)\n")
                    install.insert(1, f"SKBUILD_CMAKE_DEFINE=CMAKE_PROJECT_llama.cpp_INCLUDE={cmake_file}")
                if self.engine != "vllm" and sys.version_info >= (3, 14):  # Outlines works there, but does not say so.
                    install.append("--ignore-requires-python")
                title = f"Installing {self.engine} {self.version} (once)"
                run_step(title, [*install, *REQUIREMENTS[self.engine]], progress, PIP_REMEDY)
                if self.engine == "vllm":
                    _fetch_kernels(draft, progress)
        return self._folder / "bin/python"

    def adopt(self, python: Path | None) -> None:
        """Use the environment of `python` from now on, or our own again."""
        if python is None:
            self._own_record.unlink(missing_ok=True)
            return
        try:
            self._count_gpus(python)
        except Problem as problem:
            needs = " ".join(REQUIREMENTS[self.engine])
            raise UsageProblem(problem.cause, f"Name the Python of an environment with the like of: {needs}") from None
        self._own_record.parent.mkdir(parents=True, exist_ok=True)
        self._own_record.write_text(json.dumps({"format": FORMAT, "python": str(python)}))

    def sees_gpu(self) -> bool:
        python = self.find()
        assert python
        return self._count_gpus(python) > 0

    def reachable(self) -> tuple[Host, str]:
        """Return the host with only the cards that the engine sees, and a warning if it sees none.

        An engine that is not installed yet is credited with the cards that it should see.
        """
        places = Counter[str]()
        gpus = []
        for gpu in self.host.gpus:
            if can_use(self.engine, gpu):
                gpus.append(replace(gpu, device="mps" if gpu.kind == "metal" else f"cuda:{places[gpu.kind]}"))
            places[gpu.kind] += 1
        gpus = [gpu for gpu in gpus if gpu.kind == gpus[0].kind]
        if gpus and not (self.sees_gpu() if self.find() else self._expects(gpus[0].kind)):
            gpus = []
        unseen = ""
        if self.host.gpus and not gpus:
            remedy = self.host.cuda_obstacle or (
                f"Check the driver, or leave out --engine, or name a build of your own with: {self._adopt_command}"
            )
            unseen = f"{self.engine} does not see the {self.host.gpus[0].name}, so it would run on the CPU. {remedy}"
        return replace(self.host, gpus=tuple(gpus)), unseen

    def _expects(self, kind: str) -> bool:
        """Return whether the engine, once we have installed it, should see a card of this kind."""
        return kind == "metal" or (kind == "cuda" and bool(self.engine != "llama-cpp-python" or self.host.nvcc))

    def _count_gpus(self, python: Path) -> int:
        remedy = f"Run: inhouse engines install {self.engine}" if self.own else f"Delete {self._folder}, and try again."
        command = [str(python), "-I", "-c", f"{SEES[self.engine]}; print(int(n))"]
        result = ask_devices(self.engine, command, ANSWER_SECONDS, remedy)
        count = "".join(result.stdout.split()[-1:])
        if result.returncode or not count.isdecimal():
            reason = "".join(result.stderr.strip().splitlines()[-1:])[:300] or f"status {result.returncode}"
            raise Problem(f"{self.engine} does not load in {python}: {reason}", remedy)
        return int(count)

    @property
    def _build_prefix(self) -> list[str]:
        """Return the start of a command that sets the options for compiling the engine, if it is compiled.

        pip's cache of built wheels knows nothing of these options, so a CUDA build bypasses it.
        """
        if self.engine != "llama-cpp-python":
            return []
        options = "CMAKE_ARGS=-DLLAVA_BUILD=OFF -DLLAMA_OPENSSL=OFF"
        if self.host.nvcc and any(gpu.kind == "cuda" for gpu in self.host.gpus):
            return ["env", f"{options} -DGGML_CUDA=ON", f"CUDACXX={self.host.nvcc}", "PIP_NO_CACHE_DIR=1"]
        return ["env", options]

    @property
    def _folder(self) -> Path:
        tuning = (self.host.cpu.instruction_sets, self._build_prefix) if self._build_prefix else ()
        digest = fingerprint((self.host.machine, REQUIREMENTS[self.engine], tuning))
        return self.cache / f"{self.engine}-env-{digest}"

    @property
    def _own_record(self) -> Path:
        return self.cache / f"{self.engine}-own.json"

    @property
    def _adopt_command(self) -> str:
        return f"inhouse engines install {self.engine} --python PATH"


def _fetch_kernels(folder: Path, progress: Progress) -> None:
    """Have vLLM install FlashInfer's ready kernels, which it does with a pip in its own environment."""
    fetch = [str(folder / "bin/python"), "-I", "-m", "vllm.entrypoints.cli.main", "download-kernels"]
    try:
        run_step("Installing pip for vLLM", [*PIP, "--python", str(folder), "install", "pip"], progress, PIP_REMEDY)
        run_step("Downloading vLLM's ready kernels (once)", fetch, progress, PIP_REMEDY)
    except Problem as problem:
        progress.note(f"{problem.cause}\nvLLM will compile its kernels at the first launch, which takes minutes.")
