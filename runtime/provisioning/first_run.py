"""What a first run says before it fetches anything."""

import shutil
import textwrap
from collections.abc import Sequence

from inhouse.hardware.host import Host
from inhouse.hardware.units import in_units
from inhouse.models.catalog import Entry
from inhouse.runtime.display.plan_view import WIDEST, where
from inhouse.serving.planning.plan import Plan

BEST = "the best of the catalog that fits here, and is quick enough or else the fastest"
DECLINED = "Nothing was downloaded. To see other models, run: inhouse models\nThen name one with --model."


def proposal(host: Host, choice: Entry, plan: Plan | None, missing: Sequence[str], *, is_ours: bool) -> str:
    """Return the summary of a first run.

    `is_ours` says that the model was picked for the user, and has yet to be fetched.
    """
    cards = [f"{gpu.name} with {in_units(gpu.memory_free)} free" for gpu in host.gpus] or ["no GPU"]
    cores = f"{host.cores} cores" if host.cores > 1 else f"{host.cores} core"
    model = f"{choice.name}, {BEST}." if is_ours else f"{choice.name}."
    if plan:
        pace = f"{plan.load.context // 1024}K of context, at about {plan.speed:.0f} tokens a second"
        model += f" It will run {where(plan)} with {pace}."
    rows = {
        "Found": f"{', '.join(cards)}, {cores}, {in_units(host.ram_free)} of RAM free.",
        "Model": model,
        "Download": f"{', '.join(missing)}. Later runs need no network.",
    }
    wrapper = textwrap.TextWrapper(
        min(WIDEST, shutil.get_terminal_size().columns),
        subsequent_indent=" " * 12,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return "\n".join(["This is a first run.", *(wrapper.fill(f"  {title:10}{text}") for title, text in rows.items())])
