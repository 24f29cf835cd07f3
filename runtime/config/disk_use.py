"""How much disk space inhouse's state takes."""

import subprocess

from inhouse.runtime.config.paths import Paths


def measure(paths: Paths) -> dict[str, int]:
    """Return the bytes of each part that exists. du counts no file twice, so the cache is what the others leave."""
    parts = {
        "models": [paths.models],
        "sessions": [paths.sessions],
        "checkpoints": [paths.checkpoints],
        "worktrees": [paths.worktrees],
        "evaluations": [paths.evals],
        "MCP servers": [paths.data / "mcp"],
        "notes": [paths.memory],
        "indexes": [paths.cache / "memory", paths.cache / "code"],
        "saved prompts": [paths.saved_prompts],
        "engines and other caches": [paths.cache],
    }
    names = {str(folder): name for name, folders in parts.items() for folder in folders if folder.exists()}
    sizes = dict.fromkeys(names.values(), 0)
    listing = subprocess.run(["du", "-skH", *names], capture_output=True, text=True).stdout if names else ""
    for line in listing.splitlines():
        kibibytes, _, folder = line.partition("\t")
        sizes[names[folder]] += 1024 * int(kibibytes)
    return sizes
