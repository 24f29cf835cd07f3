"""Writing GBNF that llama.cpp, llguidance and XGrammar all read alike."""

from collections.abc import Callable, Iterable
from string import hexdigits

ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": "\\\\"}
NO_CHARACTER = "[^\\x00-\U0010ffff]"


class Grammar:
    """Collects rules. An expression is plain GBNF text, and `rule` gives one a name."""

    def __init__(self) -> None:
        self._bodies: list[str] = []
        self._names: dict[str, str] = {}
        self._recursive: dict[str, str] = {}
        self.size = 0
        """Roughly how many rules an engine makes of this grammar."""

    def rule(self, body: str) -> str:
        """Return the name of a rule with this body, adding the rule if there is none yet."""
        if body not in self._names:
            self._names[body] = self.reserve()
            self.define(self._names[body], body)
        return self._names[body]

    def reserve(self) -> str:
        """Return a name to `define` later, for a rule that refers to itself."""
        self._bodies.append("")
        return f"r{len(self._bodies) - 1}"

    def define(self, name: str, body: str) -> None:
        self._bodies[int(name[1:])] = body
        self.size += 1 + len(body) // 100

    def recursive(self, key: str, body: Callable[[str], str]) -> str:
        """Return the one rule known as `key`, whose body is made from its own name."""
        if key not in self._recursive:
            name = self._recursive[key] = self.reserve()
            self.define(name, body(name))
        return self._recursive[key]

    def unfused(self, body: str, rare: str) -> str:
        """Return a rule for `body` that keeps apart the tokens of every rule that uses it.

        llguidance fuses each rule into one lexeme unless it leads to recursion, so this one recurs in a dead end.
        That lies behind `rare`, a text that `body` allows, since llama.cpp lets a stray byte into it.
        """
        return self.recursive(body, lambda name: f"{self.rule(body)} | {literal(rare)} {NO_CHARACTER} {name}")

    def repeat(self, body: str, least: int, most: int | None) -> str:
        """Return a rule that repeats `body` from `least` to `most` times.

        The body gets a name first, since llama.cpp multiplies a count by the rules within parentheses, and refuses
        2,000.
        """
        if most == 0:  # llguidance refuses {0,0}.
            return '""'
        before = self.size
        name = self.rule(f"{self.rule(body)}{{{least},{'' if most is None else most}}}")
        if self.size > before:
            self.size += least if most is None else most
        return name

    def text(self, root: str) -> str:
        """Return the whole grammar, with the expression `root` as its root."""
        return "".join([f"root ::= {root}\n", *(f"r{n} ::= {body}\n" for n, body in enumerate(self._bodies))])


def literal(text: str) -> str:
    parts = [""]
    for char in text:
        if char in hexdigits and parts[-1].startswith(r"\x"):
            parts.append(_by_code(char))
        else:
            parts.append(r"\"" if char == '"' else _escaped(char))
    return f'"{"".join(parts)}"'


def either(options: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(options))})"


def none_of(chars: str) -> str:
    return "[^" + "".join(_by_code(char) if char in "[]^-" + hexdigits else _escaped(char) for char in chars) + "]"


def text_without(word: str) -> str:
    """Return the GBNF for any text that does not contain `word`.

    If the word's first character recurs in it, the text cannot contain the part before that either.
    """
    first = word[0]
    word = first + word[1:].partition(first)[0]
    if word == first:
        return f"{none_of(first)}*"
    begun = either(literal(word[:n]) for n in range(1, len(word)))
    diverged = either(f"{literal(word[:n])} {none_of(first + word[n])}" for n in range(1, len(word)))
    return f"({none_of(first)} | {begun}* {diverged})* {begun}*"


def _escaped(char: str) -> str:
    return ESCAPES.get(char) or (_by_code(char) if char < " " or char == "\x7f" else char)


def _by_code(char: str) -> str:
    """Return the character as an escape. No plain hex digit may follow, since XGrammar would read it as a third."""
    return f"\\x{ord(char):02X}"
