"""Writing GBNF that both llama.cpp and llguidance read."""

from collections.abc import Iterable

ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": "\\\\"}


class Grammar:
    """Collects rules. An expression is plain GBNF text, and `rule` gives one a name."""

    def __init__(self) -> None:
        self._bodies: list[str] = []
        self._names: dict[str, str] = {}

    def rule(self, body: str) -> str:
        if body not in self._names:
            self._names[body] = self.reserve()
            self.define(self._names[body], body)
        return self._names[body]

    def reserve(self) -> str:
        """A name to `define` later, for a rule that refers to itself."""
        self._bodies.append("")
        return f"r{len(self._bodies) - 1}"

    def define(self, name: str, body: str) -> None:
        self._bodies[int(name[1:])] = body

    def text(self, root: str) -> str:
        return "".join([f"root ::= {root}\n", *(f"r{n} ::= {body}\n" for n, body in enumerate(self._bodies))])


def literal(text: str) -> str:
    return '"' + "".join(r"\"" if char == '"' else _escaped(char) for char in text) + '"'


def either(options: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(options))})"


def none_of(chars: str) -> str:
    return "[^" + "".join(f"\\x{ord(char):02X}" if char in "[]^-" else _escaped(char) for char in chars) + "]"


def text_without(word: str) -> str:
    """Any text that does not contain `word`, whose first character must not recur in it."""
    first = word[0]
    assert first not in word[1:]
    begun = either(literal(word[:n]) for n in range(1, len(word)))
    diverged = either(f"{literal(word[:n])} {none_of(first + word[n])}" for n in range(1, len(word)))
    return f"({none_of(first)} | {begun}* {diverged})* {begun}*"


def _escaped(char: str) -> str:
    return ESCAPES.get(char) or (f"\\x{ord(char):02X}" if char < " " or char == "\x7f" else char)
