"""Whether a change has broken a file's syntax."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

from tree_sitter import Parser

from inhouse.agent.code.symbols import BY_SUFFIX, grammar

PARSERS: dict[str, Callable[[str], object]] = {".py": ast.parse, ".json": json.loads, ".toml": tomllib.loads}
"""These are the languages' own parsers. tree-sitter does the others, but can take a macro for an error."""
PARSED_CHARACTERS = 2**20


def new_error(path: str, before: str | None, after: str) -> str:
    """Return the syntax error in `after`, unless `before` had one too."""
    error = _error(path, after)
    return error if error and not (before and _error(path, before)) else ""


def _error(path: str, text: str) -> str:
    suffix = PurePosixPath(path).suffix
    text = text.removeprefix("\ufeff").encode(errors="replace").decode()
    if len(text) > PARSED_CHARACTERS:
        return ""
    if suffix not in PARSERS and suffix in BY_SUFFIX:
        node = Parser(grammar(BY_SUFFIX[suffix])[0]).parse(text.encode()).root_node
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return f"probably invalid syntax (line {node.start_point[0] + 1})" if node.has_error else ""
    try:
        with warnings.catch_warnings(action="ignore"):
            PARSERS.get(suffix, str)(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error).replace("<unknown>, ", "") or type(error).__name__
    return ""
