"""Choosing the tests that are nearest to a change, for a suite that is too slow to run whole."""

import re
import shlex
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from inhouse.agent.code.check_files import is_test, is_vendored
from inhouse.agent.code.project_checks import Suite

SUFFIXES = {
    "python": (".py",),
    "node": (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"),
    "go": (".go",),
    "rust": (".rs",),
}
GENERIC_STEMS = ("__init__", "index", "mod", "lib", "main")
MOST_FILES = 8
MOST_READ = 500


def nearest_command(suite: Suite, changed: Collection[str], names: Collection[str], read: Callable[[str], str]) -> str:
    """Return the command that runs the tests nearest to the `changed` files, or nothing if none are near.

    `names` are the files that exist both now and before the run, so that the two results can be compared.
    """

    def in_suite(files: Collection[str]) -> list[PurePosixPath]:
        inside = (name.removeprefix(suite.folder) for name in files if name.startswith(suite.folder))
        return sorted(PurePosixPath(name) for name in inside if name.endswith(SUFFIXES[suite.language]))

    files = in_suite(changed)
    existing = in_suite([name for name in names if not is_vendored(name)])
    if suite.language == "go":
        folders = {path.parent for path in files} & {path.parent for path in existing}
        return _command(suite, "go test", sorted(f"./{folder}" for folder in folders))
    modules = sorted({path.parent.name if path.stem in GENERIC_STEMS else path.stem for path in files} - {"", "src"})
    if suite.language == "rust":
        return _command(suite, f"{suite.command} --", modules)
    tests = [path for path in existing if is_test(str(path)) and "test" in f"{path.stem} {path.parent.name}"]
    tests = [path for path in tests if path.stem not in ("conftest", "__init__")]
    near = [path for path in tests if path in files or _subject(path) in modules]
    if not near and modules:
        imports = re.compile(rf"(?m)^.*\b(import|require|from)\b.*\b({'|'.join(map(re.escape, modules))})\b")
        near = [path for path in tests[:MOST_READ] if imports.search(read(f"{suite.folder}{path}"))]
    command = suite.command.partition(" discover ")[0]
    if command == "npm test":
        command += " --"
    return _command(suite, command, [str(path) for path in near[:MOST_FILES]])


def _subject(test: PurePosixPath) -> str:
    return re.sub(r"^test_|[._](test|spec)$", "", test.stem)


def _command(suite: Suite, start: str, arguments: list[str]) -> str:
    return suite.from_root(f"{start} {shlex.join(arguments)}") if arguments else ""
