"""The worker's program. Run by its path, it first makes its own package importable."""

import argparse
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

BACKENDS = {
    "mlx": "on_mlx:MlxBackend",
    "transformers": "on_transformers:TransformersBackend",
    "llama-cpp-python": "on_llama_cpp:LlamaCppBackend",
}
"""The module and the class of each back end. Only the chosen one is imported, since only its library is installed."""


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(allow_abbrev=False)
    options.add_argument("backend", choices=BACKENDS)
    options.add_argument("--model", type=Path, required=True)
    options.add_argument("--device", required=True, help="cpu, mps, or cuda:N")
    options.add_argument("--cache-type", choices=["f16", "f32", "q8_0"], required=True)
    options.add_argument("--flash-attention", action="store_true")
    for name in ("--context", "--threads", "--batch", "--checkpoints"):
        options.add_argument(name, type=int, required=True)
    options.add_argument("--host", required=True, help="The path of a socket.")
    return options


def main() -> None:
    options = parser().parse_args()
    for name in ("inhouse", "inhouse.serving", "inhouse.serving.engines"):
        sys.modules[name] = ModuleType(name)
    sys.modules["inhouse.serving.engines"].__path__ = [str(Path(__file__).parents[1])]
    if options.backend == "mlx" and importlib.util.find_spec("scipy_openblas32"):
        importlib.import_module("scipy_openblas32")  # Before MLX, whose own BLAS on Linux is twenty times slower.
    import uvicorn

    from inhouse.serving.engines.worker.app import application

    backend_class = pkgutil.resolve_name(f"inhouse.serving.engines.worker.{BACKENDS[options.backend]}")
    backend = backend_class(options)
    app = application(backend, options.context, options.batch, options.checkpoints)
    uvicorn.run(app, uds=options.host, log_level="warning")


if __name__ == "__main__":
    main()
