"""Finding the keys and definitions that a file has twice. Parsers accept them, and the second hides the first."""

import ast
import contextlib
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from inhouse.agent.diagnostics.diagnostic import Diagnostic
from inhouse.agent.diagnostics.syntax import LARGEST_YAML, TEMPLATE, Errors

SHARES_ITS_NAME = re.compile(r"overload|dispatch|multimethod|\.register\b|^(given|when|then|step)\(")
"""The decorators under which several functions are meant to have one name."""


def duplicates(path: str, text: str) -> list[Diagnostic]:
    """Return a file's duplicates, or none if it cannot be parsed."""
    finder = FINDERS.get(PurePosixPath(path).suffix)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        found = sorted(finder(text.removeprefix("\ufeff"))) if finder else []
        return [Diagnostic(path, line, message) for line, message in found]
    return []


def _repeated(names: Iterable[tuple[str, int]]) -> Errors:
    """Yield an error for each name that has come before. The names come with their lines."""
    first: dict[str, int] = {}
    for name, line in names:
        if name in first:
            yield line, f"`{name}` is already defined on line {first[name]}"
        first.setdefault(name, line)


def _python(text: str) -> Errors:
    """Compare only within a block, since definitions in the branches of an `if` or a `try` are alternatives."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    for block in (value for node in ast.walk(tree) for _, value in ast.iter_fields(node) if isinstance(value, list)):
        definitions = (
            each for each in block if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        )
        yield from _repeated((each.name, each.lineno) for each in definitions if not _shares_its_name(each))


def _shares_its_name(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    decorators = map(ast.unparse, definition.decorator_list)
    is_extension = (each.startswith(f"{definition.name}.") or SHARES_ITS_NAME.search(each) for each in decorators)
    return definition.name == "_" or any(is_extension)


def _json(text: str) -> Errors:
    """Give no lines, which the parser does not tell. The key "//" is the usual way to write comments."""
    objects: list[list[tuple[str, object]]] = []
    json.loads(text, parse_int=str, object_pairs_hook=objects.append)
    for pairs in objects:
        keys = Counter(key for key, _ in pairs if key != "//")
        yield from ((0, f"`{key}` is defined more than once in an object") for key in keys if keys[key] > 1)


def _yaml(text: str) -> Errors:
    import yaml

    if len(text) > LARGEST_YAML or TEMPLATE.search(text):
        return
    with contextlib.suppress(yaml.YAMLError):
        nodes = list(yaml.compose_all(text, yaml.SafeLoader))
        seen = set()
        for node in nodes:
            if node in seen:  # An alias leads back to its anchor.
                continue
            seen.add(node)
            if isinstance(node, yaml.SequenceNode):
                nodes += node.value
            elif isinstance(node, yaml.MappingNode):
                nodes += (value for _, value in node.value)
                keys = (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<")
                yield from _repeated((key.value, key.start_mark.line + 1) for key in keys)


FINDERS = {".py": _python, ".json": _json, ".yaml": _yaml, ".yml": _yaml}
