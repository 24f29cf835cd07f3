"""inhouse bundle"""

import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import shipped
from inhouse.runtime.bundle import fleet_policy, reading
from inhouse.runtime.bundle.manifest import Manifest
from inhouse.runtime.bundle.releases import Releases
from inhouse.runtime.display.terminal import Terminal

MEDIA = {"fat32": 2**32 - 2**20, "cd": 700 * 10**6, "dvd": 2**32 - 2**20, "bluray": 24 * 10**9}
"""The largest part for each medium. A DVD holds more, but its usual file system has the limit of FAT32."""


def create(
    file: Path,
    models: Sequence[str],
    engines: Sequence[str],
    servers: Sequence[str],
    described: Path | None,
    split: str | None,
    key: Path | None,
    policy: Path | None,
    no_docs: bool,
) -> None:
    from inhouse.hardware.host import probe
    from inhouse.runtime.bundle.packing import creating, target
    from inhouse.runtime.config.paths import locate
    from inhouse.runtime.config.settings import load
    from inhouse.runtime.provisioning.provisioner import Provisioner
    from inhouse.serving.planning.kinds import FORMS, EngineName

    for name in set(engines) - FORMS.keys():
        raise UsageProblem(f"There is no engine named {name!r}.", f"Name one of: {', '.join(FORMS)}")
    paths = locate()
    terminal = Terminal()
    here = probe().idle()
    host = target.read(described) if described else here
    if policy:
        _require_policy(policy.absolute(), terminal)
    size = _part_size(split)
    wishes = creating.BundleRequest(
        host, models, cast(Sequence[EngineName], engines), servers, size, key, policy, with_manuals=not no_docs
    )
    parts = creating.create(file, wishes, Provisioner(paths, load(paths.settings), here, terminal))
    for part in parts:
        terminal.result(str(part))
    if not models:
        terminal.note("It has no chat model, so it updates the software alone. To add one: --model MODEL")
    gather = "put the parts in one folder and " if len(parts) > 1 else ""
    terminal.note(f"To install it, {gather}run: sh {shlex.quote(parts[0].name)}")


def verify(file: Path, signers: Path | None) -> None:
    terminal = Terminal()
    if signers and not signers.is_file():
        raise UsageProblem(f"There is no file at {signers}.", "Name a public key, or a list of allowed signers.")
    verified = reading.verify(file, signers, terminal)
    manifest = verified.manifest
    terminal.result(f"{file} is intact: {len(manifest.items)} files match its manifest. {verified.trust}")
    terminal.result(f"It holds {_described(manifest)}, for {manifest.platform}.")
    for title, folder in (("Models", "models"), ("Engines", "engines"), ("MCP", "mcp")):
        if names := [name.replace("--", "/", 1) for name in manifest.names(folder) if name != "mcp.json"]:
            terminal.result(f"{title:<9}{', '.join(names)}")
    if names := manifest.names(fleet_policy.FOLDER):
        terminal.result(f"{'Policy':<9}{', '.join(names)}")


def rollback() -> None:
    if not shipped.find():
        raise Problem("No bundle installed this inhouse.", "Run the one that a bundle did: ~/.local/bin/inhouse")
    manifest = Releases(shipped.RELEASE.parents[1]).roll_back()
    Terminal().result(f"Went back to {_described(manifest)}. To undo that, run this again.")


def _require_policy(folder: Path, terminal: Terminal) -> None:
    """Refuse a policy that would stop every run on the target, and name the files that are no part of it."""
    from inhouse.runtime.session import policy

    parts = policy.described(folder, terminal.note)
    if not parts:
        raise UsageProblem(f"There is no policy in {folder}.", f"{shipped.MANUAL}/fleet.md says what one holds.")
    if others := parts.get(policy.NOT_READ):
        terminal.note(f"The bundle also gets these, which inhouse does not read: {', '.join(others)}", "yellow")


def _described(manifest: Manifest) -> str:
    return f"inhouse {manifest.version} of {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(manifest.created))}"


def _part_size(text: str | None) -> int | None:
    """Return the bytes that --split means. Disks, unlike memory, are sold in powers of ten."""
    if text is None or text.lower() in MEDIA:
        return MEDIA.get((text or "").lower())
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,9})?) ?([KMGT])(I?)B?", text.upper(), re.ASCII)
    if not found or not float(found[1]):
        raise UsageProblem(f"{text[:40]!r} is not a size.", f"Write it like 2GB or 650MiB, or name: {', '.join(MEDIA)}")
    return max(1, int(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2]) + 1)))
