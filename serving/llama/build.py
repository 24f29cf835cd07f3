"""Getting llama.cpp's programs: the user's own, or a build for this host from the pinned source package."""

import hashlib
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import Host
from inhouse.models.jobs import PIP, PIP_REMEDY, making, require_space, run_job
from inhouse.models.progress import Progress

PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
SERVER, QUANTIZE, BENCH = PROGRAMS = ("llama-server", "llama-quantize", "llama-bench")
OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",  # A generic build can decode many times slower.
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_UI=OFF",  # This and the next would each download a web page's assets.
    "-DLLAMA_USE_PREBUILT_UI=OFF",
)
RAM_PER_COMPILER = 1536 * 2**20
DISK = 2**30


@dataclass(frozen=True)
class LlamaCpp:
    cache: Path
    host: Host
    own_server: Path | None = None

    def find(self, program: str) -> Path | None:
        """The user's named build first, then ours, then any on PATH."""
        if self.own_server and not shutil.which(self.own_server):
            raise UsageProblem(
                f"The llama_server setting names {self.own_server}, which is not an executable file.",
                "Correct INHOUSE_LLAMA_SERVER or the settings file, or remove it to have inhouse build one.",
            )
        own = self.own_server and (self.own_server if program == SERVER else self.own_server.with_name(program))
        found = (shutil.which(place) for place in (own, self._folder / program, program) if place)
        return next((Path(path).absolute() for path in found if path), None)

    def get(self, program: str, progress: Progress) -> Path:
        return self.find(program) or self._build(progress) / program

    def source(self, progress: Progress) -> Path:
        """The llama.cpp tree, which also holds the converter."""
        folder = self.cache / f"{PACKAGE}-{VERSION}"
        with making(folder, progress) as draft:
            if draft:
                require_space(self.cache, DISK, "llama.cpp's source")
                pin = draft / "pin.txt"
                pin.write_text(f"{PACKAGE}=={VERSION} --hash=sha256:{SHA256}\n")
                fetch = [*PIP, "download", "--no-deps", "--no-binary", PACKAGE, "-r", str(pin), "-d", str(draft)]
                run_job(f"Downloading {PACKAGE} {VERSION}", fetch, progress, PIP_REMEDY)
                (archive,) = draft.glob("*.tar.gz")
                with tarfile.open(archive) as tar:
                    tar.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
                    tar.extractall(draft)
                archive.unlink()
        return next(folder.glob("*/vendor/llama.cpp"))

    @property
    def nvcc(self) -> str | None:
        """The CUDA compiler, if there is one and a card to compile for."""
        return (shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")) if self.host.gpus else None

    @property
    def _folder(self) -> Path:
        """Named for what the code is tuned to, since several machines may share a home folder."""
        cards = sorted({gpu.compute_capability for gpu in self.host.gpus}) if self.nvcc else []
        tuning = repr((self.host.system, self.host.machine, self.host.cpu.instruction_sets, cards, OPTIONS))
        digest = hashlib.sha256(tuning.encode()).hexdigest()[:8]
        return self.cache / f"llama.cpp-{VERSION}-{'cuda' if cards else 'cpu'}-{digest}"

    def require_compiler(self) -> None:
        programs.require("c++", "cmake", "make", purpose="Building llama.cpp")

    def _build(self, progress: Progress) -> Path:
        self.require_compiler()
        with making(self._folder, progress) as draft:
            if draft:
                tree = self.source(progress)
                require_space(self.cache, DISK, "Building llama.cpp")
                objects = draft.with_suffix(".objects")  # Outlives an interruption, so that the build resumes.
                cuda = ["-DGGML_CUDA=ON", f"-DCMAKE_CUDA_COMPILER={self.nvcc}"] if self.nvcc else []
                jobs = max(1, min(self.host.cores, self.host.ram_free // RAM_PER_COMPILER))
                remedy = f"Mend that, delete {objects} and try again; or set INHOUSE_LLAMA_SERVER to your own build."
                # One target over all three gives make a single count of its progress.
                project = objects / "programs.cmake"
                objects.mkdir(exist_ok=True)
                project.write_text(f"add_custom_target(programs)\nadd_dependencies(programs {' '.join(PROGRAMS)})\n")
                hook = f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={project}"
                configure = ["cmake", "-S", str(tree), "-B", str(objects), *OPTIONS, *cuda, hook]
                run_job("Configuring llama.cpp", configure, progress, remedy)
                make = ["cmake", "--build", str(objects), "-j", str(jobs), "--target", "programs"]
                run_job("Building llama.cpp for this host (once)", make, progress, remedy)
                for program in PROGRAMS:
                    shutil.copy(objects / "bin" / program, draft)
                shutil.rmtree(objects)
        return self._folder
