"""Prints the table of tiers in docs/start.md.

Usage, from the checkout: python -m scripts.tiers
"""

from inhouse.hardware.imagined import imagine
from inhouse.hardware.units import in_units
from inhouse.models.catalog import catalog
from inhouse.runtime.display.plan_view import where
from inhouse.serving.planning.picks import best, candidates

TIERS = [
    *(([], ram) for ram in ("8GiB", "16GiB", "32GiB")),
    *(([f"cuda:{size}GiB"], f"{ram}GiB") for size, ram in [(8, 16), (8, 32), (12, 16), (16, 32), (24, 64)]),
    (["cuda:12GiB"] * 2, "32GiB"),
    (["rocm:24GiB"], "64GiB"),
    *(([f"cuda:{size}GiB"], "128GiB") for size in (48, 80)),
    *(([f"metal:{size}GiB"], None) for size in (16, 32, 64)),
]


def table() -> str:
    rows = ["| `--gpu` | `--ram` | Model | Engine | Runs | Context | Memory | Tokens a second |", "|---" * 8 + "|"]
    for cards, ram in TIERS:
        host = imagine(cards, ram, 0)
        fit = best(host, candidates(catalog().values(), host))
        assert fit
        plan = fit.plan
        load = fit.plan.load
        cells = [", ".join(cards), ram or "", f"`{fit.entry.name}`", plan.engine, where(plan)]
        cells += [f"{load.context // 1024}K, {load.cache_type}", in_units(plan.memory), f"{plan.speed:.0f}"]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(table())
