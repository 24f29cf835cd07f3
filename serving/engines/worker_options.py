"""A plan, as the worker's command line."""

from pathlib import Path

from inhouse.serving.planning.plan import Plan

PROGRAM = Path(__file__).with_name("worker") / "start.py"


def options(model: Path, plan: Plan) -> list[str]:
    load = plan.load
    return [
        plan.engine,
        *("--model", str(model)),
        *("--device", plan.cards[0].gpu.device if plan.cards else "cpu"),
        *("--context", str(load.context)),
        *("--cache-type", load.cache_type),
        *("--threads", str(plan.threads)),
        *("--batch", str(load.batch)),
        *(["--flash-attention"] if load.flash_attention else []),
    ]
