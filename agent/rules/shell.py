"""The commands in a line of bash, each as its words."""

import functools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

Words = tuple[str | None, ...]
"""None stands for what is known only when the command runs, and may become any number of words."""
SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "su")
MAX_DEPTH = 8
PLAIN = {
    *("program", "list", "pipeline", "subshell", "redirected_statement", "command", "command_name", "file_redirect"),
    *("word", "number", "raw_string", "string", "string_content", "concatenation", "file_descriptor"),
    *('"', "&&", "||", "|", "|&", ";", "(", ")", ">", ">&", "&>"),
}
"""The parser and bash differ in corners. So only this much of the language is ever trusted."""
HARMLESS_REDIRECT = re.compile(r"[12&]?> ?/dev/null|[12]?>&[12]")
QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\$`]|\\.)*"|\\.""", re.DOTALL)
EXPANDING = re.compile(r"[$`*?\[~\"'()<>]|\{.*(,|\.\.)")


@dataclass
class Script:
    commands: list[Words] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    """Output is redirected to these files."""
    is_plain: bool = True
    """This is true if the words say all that the line does: no variable is set, no file opened, nothing expanded."""
    has_error: bool = False
    """This is true if the parser did not understand all of the line."""


def parse(text: str) -> Script:
    script = Script()
    _add(text, script, 0)
    script.is_plain &= all(None not in words for words in script.commands)
    return script


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def _add(text: str, script: Script, depth: int) -> None:
    """Add the commands in `text` to the script, and those of any script that they are given."""
    source = text.replace("\\\n", "").encode(errors="replace")  # The parser would split a word there.
    root = tree_sitter.Parser(_language()).parse(source).root_node
    if root.has_error or depth > MAX_DEPTH:
        script.commands.append((None,))
        script.has_error = True
    if depth > MAX_DEPTH:
        return
    end = 0
    script.is_plain &= "\\\n" not in text and text.replace("\n", "").replace("\t", "").isprintable()
    for node in _nodes(root):
        script.is_plain &= node.type in PLAIN
        if not node.child_count:
            script.is_plain &= not source[end : node.start_byte].strip(b" \t\n")
            end = node.end_byte
        if node.type == "command":
            script.is_plain &= b"\n" not in b"".join(_gaps(node, source))
            words = _words(node, source)
            script.commands.append(words)
            for inner in _scripts_in(words):
                _add(inner, script, depth + 1)
        elif node.type == "file_redirect":
            is_harmless = bool(HARMLESS_REDIRECT.fullmatch(_text(node)))
            script.is_plain &= is_harmless
            target = _value(node.child_by_field_name("destination"))
            if target and ">" in _text(node) and not is_harmless:
                script.written.append(target)
        elif _hides_backticks(node):
            for inner in re.findall(r"(?<!\\)`([^`]*)`", _text(node)):
                _add(inner, script, depth + 1)
    script.is_plain &= not source[end:].strip(b" \t\n")


def _nodes(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children)


def _gaps(node: Node, source: bytes) -> Iterator[bytes]:
    """Yield the text between a node's children."""
    return (source[one.end_byte : two.start_byte] for one, two in zip(node.children, node.children[1:], strict=False))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _words(command: Node, source: bytes) -> Words:
    """Return the words of a command as bash would split them."""
    nodes = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    outer = command
    while outer.parent and outer.parent.type in ("list", "pipeline") and not outer.next_sibling:
        outer = outer.parent
    if outer.parent and outer.parent.type == "redirected_statement":  # It takes the words that follow a redirect.
        for redirect in outer.parent.children_by_field_name("redirect"):
            nodes += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
    spans: list[tuple[int, int]] = []
    for node in nodes:  # The parser splits some words that bash does not.
        start = spans.pop()[0] if spans and spans[-1][1] == node.start_byte else node.start_byte
        spans.append((start, node.end_byte))
    return tuple(_literal(source[start:end].decode(errors="replace")) for start, end in spans)


def _value(node: Node | None) -> str | None:
    return _literal(_text(node)) if node else None


def _literal(word: str) -> str | None:
    """Return a word without its quotes, or None if bash would expand it."""
    bare = QUOTED.sub("", word)
    if EXPANDING.search(bare) or re.search(r"[\s\\;&|]|^#", bare):
        return None
    return "".join(shlex.split(QUOTED.sub(_unescaped, word)))


def _unescaped(quoted: re.Match[str]) -> str:
    """Drop the backslash before $ and ` within double quotes, as bash does and shlex does not."""
    if not quoted[0].startswith('"'):
        return quoted[0]
    return re.sub(r"\\([$`])|(\\.)", r"\1\2", quoted[0])


def _scripts_in(words: Words) -> Iterator[str]:
    """Yield the scripts that eval and `sh -c` are given. An unknown one counts as a command of unknown words."""
    names = [PurePosixPath(word or "").name for word in words]
    if names[:1] == ["eval"]:
        yield " ".join("$_" if word is None else word for word in words[1:])
    for index, word in enumerate(words[:-1]):
        if re.fullmatch("-[a-z]*c[a-z]*", word or "") and not set(names[:index]).isdisjoint(SHELLS):
            yield words[index + 1] or "$_"
            return


def _hides_backticks(node: Node) -> bool:
    """Say whether this is one of the nodes in which the parser overlooks backticks."""
    if node.type == "heredoc_body" and node.parent:
        return not any(
            part.type == "heredoc_start" and set(_text(part)) & set("'\"\\") for part in node.parent.children
        )
    return node.type == "expansion"
