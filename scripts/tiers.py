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
    *((["rtx4060"], ram) for ram in ("16GiB", "32GiB")),
    (["rtx4070"], "16GiB"),
    (["rtx5080"], "32GiB"),
    *(([card], "64GiB") for card in ("rtx3090", "rtx4090", "rtx5090", "rx7900xtx")),
    (["rtx3060"] * 2, "32GiB"),
    *(([card], "128GiB") for card in ("a6000", "h100")),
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
