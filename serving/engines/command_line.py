"""From a plan to its engine's launch."""

from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.serving.engines.launch import Launch
from inhouse.serving.engines.llama import options as llama
from inhouse.serving.engines.vllm import options as vllm
from inhouse.serving.engines.vllm import ray
from inhouse.serving.planning.plan import Plan

WORKER = Path(__file__).with_name("worker") / "start.py"
OTHER_ENGINE = "Check that this engine knows the model, or use: --engine llama-server"


def launch_of(
    plan: Plan,
    host: Host,
    program: Path,
    model: Path,
    name: str,
    drafter: Path | None = None,
    projector: Path | None = None,
) -> Launch:
    """Return the launch that carries out `plan`. `program` is llama-server, or the Python of another engine."""
    mounts: dict[str, str] = {}
    place = "the GPU" if plan.cards else "the CPU"
    if plan.engine == "llama-server":
        arguments = llama.options(model, plan, drafter, projector)
        variables = llama.variables(plan)
    elif plan.engine == "vllm":
        model_path = model
        if host.nodes > 1:
            mounts = ray.mounts(model)
            model_path = Path(ray.MODEL)
            place = f"{host.nodes} hosts"
        arguments = ["-I", "-m", vllm.MODULE, *vllm.options(model_path, plan, host)]
        variables = vllm.variables(plan, host, program)
    else:
        arguments = ["-I", str(WORKER), *_worker_options(model, plan)]
        variables = {"OMP_NUM_THREADS": str(plan.threads), "OPENBLAS_NUM_THREADS": str(plan.threads)}
    return Launch(
        f"{plan.engine} with {name} on {place}",
        (str(program), *arguments),
        variables,
        plan.load.slots,
        "" if plan.engine == "llama-server" else OTHER_ENGINE,
        engine=plan.engine,
        model=str(model),
        context=plan.load.context,
        mounts=mounts,
        speed=plan.speed,
        sees=bool(plan.sight),
    )


def _worker_options(model: Path, plan: Plan) -> list[str]:
    load = plan.load
    arguments = [
        plan.engine,
        *("--model", str(model)),
        *("--device", plan.cards[0].gpu.device if plan.cards else "cpu"),
        *("--context", str(load.context)),
        *("--cache-type", load.cache_type),
        *("--threads", str(plan.threads)),
        *("--batch", str(load.batch)),
        *("--checkpoints", str(plan.checkpoints)),
    ]
    if load.flash_attention:
        arguments.append("--flash-attention")
    return arguments
