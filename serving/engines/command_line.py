"""From a plan to its engine's launch."""

from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.serving.engines import worker_options
from inhouse.serving.engines.launch import Launch
from inhouse.serving.engines.llama import options as llama
from inhouse.serving.engines.vllm import options as vllm
from inhouse.serving.engines.vllm import ray
from inhouse.serving.planning.plan import Plan

OTHER_ENGINE = "Check that this engine knows the model, or use: --engine llama-server"


def launch_of(plan: Plan, host: Host, program: Path, model: Path, name: str) -> Launch:
    """`program` is llama-server, or the Python of the engine's environment."""
    variables, mounts = dict[str, str](), dict[str, str]()
    if plan.engine == "llama-server":
        words, variables = llama.options(model, plan), llama.variables(plan)
    elif plan.engine == "vllm":
        mounts = ray.mounts(model) if host.nodes > 1 else {}
        words = ["-I", "-m", vllm.MODULE, *vllm.options(next(iter(mounts), model), plan, host)]
        variables = vllm.variables(plan, host, program)
    else:
        words = ["-I", str(worker_options.PROGRAM), *worker_options.options(model, plan)]
        variables = {"OMP_NUM_THREADS": str(plan.threads), "OPENBLAS_NUM_THREADS": str(plan.threads)}
    place = f"{host.nodes} hosts" if mounts else f"the {'GPU' if plan.cards else 'CPU'}"
    return Launch(
        f"{plan.engine} with {name} on {place}",
        (str(program), *words),
        variables,
        plan.load.slots,
        "" if plan.engine == "llama-server" else OTHER_ENGINE,
        engine=plan.engine,
        model=str(model),
        context=plan.load.context,
        mounts=mounts,
        speed=plan.speed,
    )
