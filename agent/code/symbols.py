"""The definitions in a source file, by tree-sitter. Each grammar is compiled into its own wheel."""

import functools
import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from tree_sitter import Language, Node, Parser, Query, QueryCursor

GRAMMARS = {
    "bash": ".sh .bash",
    "c": ".c",
    "c_sharp": ".cs",
    "cpp": ".cc .cpp .cxx .h .hh .hpp .cu",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "python": ".py .pyi",
    "ruby": ".rb",
    "rust": ".rs",
    "typescript.language_typescript": ".ts .mts .cts",
    "typescript.language_tsx": ".tsx",
}
BY_SUFFIX = {suffix: grammar for grammar, suffixes in GRAMMARS.items() for suffix in suffixes.split()}
FUNCTIONS = """function_definition function_declaration function_item generator_function_declaration method
    singleton_method method_definition method_declaration constructor_declaration macro_definition
    function_signature method_signature abstract_method_signature function_signature_item method_elem"""
TYPES = """class module class_definition class_declaration abstract_class_declaration interface_declaration
    enum_declaration record_declaration struct_declaration type_alias_declaration type_definition type_spec
    struct_item enum_item trait_item impl_item mod_item class_specifier struct_specifier enum_specifier"""
NAMED_FUNCTION = "(variable_declarator value: [(arrow_function) (function_expression)]) @function"
DECLARED = "(interface_body (property_signature) @function) (ambient_declaration (_ (variable_declarator) @function))"
"""TypeScript declares many functions as properties and constants."""
RECEIVER = re.compile(r"(\w+)(?:\[.*\])?\s*\)$")
HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")
NAME_CHARACTERS = 80
DEEPEST = 8


@dataclass(frozen=True)
class Symbol:
    name: str
    """The name includes those of the types around it."""
    lines: range
    """Lines are counted from 0."""


@dataclass(frozen=True)
class _Enclosing:
    name: str
    kind: str
    end_byte: int


def symbols(path: str, lines: Sequence[str]) -> list[Symbol]:
    """Return a file's definitions, outer ones first. What a function defines inside it is part of it."""
    suffix = PurePosixPath(path).suffix.lower()
    if suffix in (".md", ".markdown", ".mdx"):
        return _sections(lines)
    if suffix not in BY_SUFFIX:
        return []
    language, query = grammar(BY_SUFFIX[suffix])
    tree = Parser(language).parse("\n".join(lines).encode())
    captured = [(node, kind) for kind, nodes in QueryCursor(query).captures(tree.root_node).items() for node in nodes]
    found: list[Symbol] = []
    around: list[_Enclosing] = []
    for node, kind in sorted(captured, key=lambda pair: (pair[0].start_byte, -pair[0].end_byte)):
        around = [outer for outer in around if outer.end_byte > node.start_byte]
        is_local = around and (around[-1].kind == "function" or len(around) == DEEPEST)
        is_mention = node.type.endswith("_specifier") and not node.child_by_field_name("body")
        if is_local or is_mention:
            continue
        if name := _name(node):
            around.append(_Enclosing(name, kind, node.end_byte))
            full = ".".join(dict.fromkeys(outer.name for outer in around))
            found.append(Symbol(full, range(node.start_point[0], node.end_point[0] + 1)))
    return found


@functools.cache
def grammar(name: str) -> tuple[Language, Query]:
    """Load a grammar, with a query for those kinds of definition that it has."""
    module, _, function = name.partition(".")
    language = Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function or "language")())
    patterns = [
        f"({kind}) @{capture}"
        for capture, kinds in (("function", FUNCTIONS), ("type", TYPES))
        for kind in kinds.split()
        if language.id_for_node_kind(kind, True)
    ]
    if language.id_for_node_kind("arrow_function", True):
        patterns.append(NAMED_FUNCTION)
    if language.id_for_node_kind("ambient_declaration", True):
        patterns.append(DECLARED)
    return language, Query(language, "\n".join(patterns))


def _name(node: Node) -> str:
    named = node.child_by_field_name("name") or node.child_by_field_name("declarator")
    while named and named.type.endswith("declarator"):  # C puts a name inside its pointers and parameters.
        named = named.child_by_field_name("declarator") or next(reversed(named.named_children), None)
    named = named or node.child_by_field_name("type")
    name = " ".join((named.text or b"").decode(errors="replace").split())[:NAME_CHARACTERS] if named else ""
    receiver = node.child_by_field_name("receiver")  # Go declares a method outside its type.
    owner = RECEIVER.search((receiver.text or b"").decode(errors="replace")) if receiver else None
    return f"{owner[1]}.{name}" if owner else name


def _sections(lines: Sequence[str]) -> list[Symbol]:
    """Return the sections of a Markdown file, by their headings."""
    heads = {}
    is_in_code = False
    for number, line in enumerate(lines):
        if line.lstrip().startswith(("```", "~~~")):
            is_in_code = not is_in_code
        heading = HEADING.match(line)
        if heading and not is_in_code:
            heads[number] = heading[1].strip()[:NAME_CHARACTERS]
    stops = [*heads, len(lines)][1:]
    return [Symbol(name, range(start, stop)) for (start, name), stop in zip(heads.items(), stops, strict=True)]
