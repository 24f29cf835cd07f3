"""Choosing the best sandbox that works here."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.sandbox.tiers import container, landlock, seatbelt
from inhouse.agent.sandbox.tiers.base import Tier
from inhouse.agent.sandbox.tiers.bubblewrap import Bubblewrap
from inhouse.agent.sandbox.tiers.on_host import Unconfined
from inhouse.agent.sandbox.view import host_environment
from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import Problem, UsageProblem

TIERS: dict[str, type[Tier]] = {
    tier.name: tier
    for tier in (Bubblewrap, container.Podman, container.Docker, landlock.Landlock, seatbelt.Seatbelt, Unconfined)
}
CONTAINERS = ("podman", "docker")
PROBES: dict[str, Callable[[], None]] = {
    "bubblewrap": bubblewrap.require,
    "landlock": landlock.require,
    "seatbelt": seatbelt.require,
}


def choose(settings: SandboxSettings, root: Path) -> tuple[type[Tier], Problem | None]:
    """Return the tier, and what keeps a better one from working. It is never none unless that is asked for."""
    name: str = settings.tier
    if name in CONTAINERS or (name == "auto" and settings.image):
        if not settings.image:
            raise UsageProblem(f"The sandbox's tier is {name}, but no image is named.", "Set image in [sandbox].")
        name = next(filter(shutil.which, CONTAINERS), "podman") if name == "auto" else name
        container.require(name, settings.image, host_environment(os.environ, [root]))
    elif name == "auto":
        name = "seatbelt" if sys.platform == "darwin" else "bubblewrap"
    try:
        PROBES.get(name, lambda: None)()
    except bubblewrap.NoNamespaces as refusal:
        if settings.tier != "auto":
            raise
        try:
            landlock.require()
        except Problem as problem:
            raise Problem(f"{refusal.cause} {problem.cause}", refusal.remedy) from problem
        return landlock.Landlock, refusal
    return TIERS[name], None
