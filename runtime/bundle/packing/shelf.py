"""The manuals on the shelf, for the target's. inhouse's own travels in its wheel."""

from pathlib import Path

from inhouse.agent.manuals.corpus import Manual
from inhouse.hardware.errors import UsageProblem
from inhouse.models.progress import Progress
from inhouse.runtime.bundle.packing.contents import BundleContents
from inhouse.runtime.bundle.packing.writing import Source
from inhouse.runtime.config.manuals import IN_BUNDLE, OWN, on_shelf
from inhouse.runtime.config.paths import Paths


def packed(paths: Paths, progress: Progress) -> BundleContents:
    """Return the manuals' pages, and nothing else that lies in their folders."""
    manuals = [Manual(name, path) for name, path in on_shelf(paths).items() if name != OWN]
    files: dict[str, Source] = {}
    for manual in manuals:
        pages = sorted(map(Path, manual.pages()))
        if not pages:
            raise UsageProblem(
                f"The manual {manual.name} has no pages at {manual.path}.",
                f"Put them back, give --no-docs, or run: inhouse docs remove {manual.name}",
            )
        files |= {f"{IN_BUNDLE}/{manual.name}/{page.relative_to(manual.folder)}": page for page in pages}
    if manuals:
        progress.note(f"It carries these manuals, unless you give --no-docs: {', '.join(m.name for m in manuals)}")
    return BundleContents(files)
