"""Finding syntax errors in a file's text. Nothing of the project's is run for that."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from tree_sitter import Parser

from inhouse.agent.code.symbols import BY_SUFFIX, grammar
from inhouse.agent.diagnostics.diagnostic import Diagnostic

LARGEST_YAML = 2**18
"""Its parser takes about a second for this many characters."""
JSON_WITH_COMMENTS = re.compile(r"(^|/)(\.vscode/|\.devcontainer|([jt]sconfig|\.eslintrc|deno)[^/]*$)")
TEMPLATE = re.compile(r"(?m)^\s*\{[{%]|\{\{-? *(\.|include\b)")
"""Helm's and Jinja's templates are YAML only once they are filled in."""
IPYTHON = re.compile(r"(?m)^\s*[%!?]|=\s*[%!]|\?\s*$")
TOML_PLACE = re.compile(r" \(at line (\d+), column \d+\)")

Errors = Iterator[tuple[int, str]]
"""The line and the message of each error."""


def is_parsed(path: str) -> bool:
    suffix = PurePosixPath(path).suffix
    return (suffix in PARSERS or suffix in BY_SUFFIX) and not JSON_WITH_COMMENTS.search(path)


def syntax_errors(path: str, text: str) -> list[Diagnostic]:
    """Return a file's first syntax error, or for a notebook that of each cell."""
    if not is_parsed(path):
        return []
    suffix = PurePosixPath(path).suffix
    text = text.removeprefix("\ufeff").encode(errors="replace").decode()
    errors = PARSERS[suffix](text) if suffix in PARSERS else _by_grammar(suffix, text)
    try:
        return [Diagnostic(path, line, message) for line, message in errors]
    except (RecursionError, MemoryError):
        return [Diagnostic(path, 0, "too deeply nested")]


def new_syntax_error(path: str, before: str | None, after: str) -> Diagnostic | None:
    """Return the first error that the format's own parser finds in `after`, unless it found one in `before` too."""
    errors = syntax_errors(path, after) if PurePosixPath(path).suffix in PARSERS else []
    if not errors or (before is not None and syntax_errors(path, before)):
        return None
    return errors[0]


def breaks(path: str, before: str | None, after: str) -> bool:
    """Return whether a change has surely made a file unparsable. A new data file may be in a dialect of its format."""
    error = new_syntax_error(path, before, after)
    if not error:
        return False
    if PurePosixPath(path).suffix != ".py":
        return before is not None
    # The project's Python may be newer than this one. tree-sitter knows its syntax, but is lax about indentation.
    return "indent" in error.message or any(_by_grammar(".py", after))


def _python(text: str) -> Errors:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        yield error.lineno or 0, error.msg
    except ValueError as error:  # It has a null byte.
        yield 0, str(error)


def _json(text: str) -> Errors:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        yield error.lineno, f"{error.msg.removesuffix(' at')} at column {error.colno}"


def _toml(text: str) -> Errors:
    try:
        tomllib.loads(text)
    except ValueError as error:
        place = TOML_PLACE.search(str(error))
        yield int(place[1]) if place else len(text.splitlines()), TOML_PLACE.sub("", str(error))


def _yaml(text: str) -> Errors:
    """Find errors without making values, so that any tag is allowed."""
    import yaml

    if len(text) > LARGEST_YAML or TEMPLATE.search(text):
        return
    try:
        list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        begun = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        yield line, f"{error.problem}{begun}"
    except yaml.YAMLError as error:
        yield 0, str(error).partition("\n")[0]


def _notebook(text: str) -> Errors:
    if errors := list(_json(text)):
        yield from errors
        return
    document = json.loads(text, parse_int=str)
    cells = document.get("cells") if isinstance(document, dict) else None
    if not isinstance(cells, list):
        yield 0, 'it has no list of "cells"'
        return
    match document.get("metadata"):
        case {"kernelspec": {"language": str(language)}} | {"language_info": {"name": str(language)}}:
            is_python = language.lower().startswith("python")
        case _:
            is_python = True
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": str(kind), "source": str() | list() as parts}:
                source = "".join(map(str, parts)).encode(errors="replace").decode()
                if kind == "code" and is_python and not IPYTHON.search(source):
                    yield from ((0, f"cell {number}, line {line}: {message}") for line, message in _python(source))
            case _:
                yield 0, f'cell {number} lacks its "cell_type" or "source"'


def _by_grammar(suffix: str, text: str) -> Errors:
    """Ask tree-sitter, which can take a macro or a new feature of the language for an error."""
    node = Parser(grammar(BY_SUFFIX[suffix])[0]).parse(text.encode()).root_node
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    if node.has_error:
        yield node.start_point[0] + 1, "probably invalid syntax"


PARSERS: dict[str, Callable[[str], Errors]] = {
    ".py": _python,
    ".json": _json,
    ".toml": _toml,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".ipynb": _notebook,
}
"""The formats' own parsers, whose verdict is certain."""
