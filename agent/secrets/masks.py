"""Putting masks in the place of secrets, and the secrets back in the place of masks."""

import hmac
import itertools
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from inhouse.agent.secrets.names import kind_of, named, wrapped
from inhouse.agent.secrets.prose import in_prose
from inhouse.agent.secrets.shapes import Span, in_blocks, shaped
from inhouse.agent.secrets.values import is_mixed, is_placeholder

MASK = re.compile(r"\[secret:[0-9a-f]{8}\]")
REMAINS = re.compile(r"\[secret:[0-9a-f]+\]?")
"""This matches a mask, or what an edit has left of one."""
NAMED = re.compile(
    r"(?i)secret|token|passw(?:or)?d|passphrase|credential|(?:api|access|private|auth|master)[_-]?key"
    r"|(?:^|_)(?:key|pass|pw|salt|dsn)$"
)
ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export )?([\w.-]+)[ \t]*[=:][ \t]*(?:"(.*?)"|'(.*?)'|(\S+))""")
ALONE = r"{0}(?<![\w./-]{0})(?<!import {0})(?<!from {0})(?<!package {0})(?![\w/(-]|\.\w)"
"""This pattern matches a word where it is no part of a name, a path, a call or an import."""
INERT_IN_A_SHELL = re.compile(r"[\w.+/=:@%,!^-]+", re.ASCII)
COMMON_IN_CODE = re.compile(r"[a-z_-]{,11}|\d{,11}|[/~.$].*|https?://[^@]*|.*\n.*", re.DOTALL)
T = TypeVar("T")


class MaskError(ValueError):
    """A mask was used where it cannot stand for its secret. The message is for the model."""


class Masks:
    """Holds the secrets that are known, and swaps them for masks.

    A mask is a keyed hash: it stays the same for one secret, and is of no help in guessing it.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        self._known: frozenset[str] = frozenset()
        """These values are masked wherever they turn up."""
        self._words: frozenset[str] = frozenset()
        """These passwords are short or plain words, so they are masked only where they stand alone."""
        self.typed: Mapping[str, str] = {}
        """This maps masks to the secrets that the user has given to the agent. The agent may use them anywhere."""

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        """Learn the values of the environment variables whose names say that they are secret."""
        self._known |= {value for name, value in variables.items() if NAMED.search(name) and _is_distinct(value)}

    def learn_file(self, text: str) -> None:
        """Learn the secrets of a file that is denied, so that they are masked wherever else they turn up."""
        pairs = [(found[1], found[found.lastindex or 0]) for found in ASSIGNMENT.finditer(text)]
        known = {text[start:end] for start, end in _detected(text)}
        for name, value in pairs:
            if NAMED.search(name) or (is_mixed(value) and re.fullmatch(r"[\w+=-]{20,}", value)):
                known.add(value)
        if len(text.split()) == 1 and not pairs:
            known.add(text.strip())
        self._known |= set(filter(_is_distinct, known))
        # A password that is also the name of the user or of the database is likely to be all over the code.
        passwords = {value for name, value in pairs if kind_of(name) == "password"}
        self._learn_words(passwords - {value for name, value in pairs if not kind_of(name)})

    def learn_keys(self, text: str) -> None:
        """Learn the secrets that only the lines around them give away, before a part of `text` is shown."""
        self._known |= {text[start:end] for start, end in in_blocks(text)}
        values = wrapped(text)
        self._known |= set(filter(_is_distinct, values))
        self._learn_words(values)

    def learn_typed(self, typed: Mapping[str, str]) -> None:
        """Learn secrets that the user has given to the agent, each by its mask."""
        self.typed = {**self.typed, **typed}
        self._known |= set(filter(_is_distinct, typed.values()))
        self._learn_words(typed.values())

    def masked(self, text: str) -> str:
        """Return `text` with a mask for each secret. Lines keep their numbers."""
        return self._masked(text)[0]

    def masked_prose(self, text: str) -> str:
        """Mask what a person has written, in which a sentence can give a secret away too."""
        return self._masked(text, in_prose(text))[0]

    def accept(self, text: str) -> str:
        """Mask what the user says to the agent, and keep its secrets for the files and commands that they go into."""
        self.learn_typed(self._masked(text, in_prose(text))[1])
        return self.masked_prose(text)

    def restored(self, text: str) -> str:
        """Return `text` with the secrets that the user has typed in the place of their masks."""
        return MASK.sub(lambda mask: self.typed.get(mask[0], mask[0]), text)

    def require_usable(self, arguments: str) -> None:
        """Raise MaskError unless each mask in a command is of a typed secret, which a shell takes as a plain word."""
        for mask in MASK.findall(arguments):
            if not INERT_IN_A_SHELL.fullmatch(self.typed.get(mask, "")):
                raise MaskError(f"{mask} only hides a secret, and would be taken for it. Use edit, which keeps it.")

    def unmasked(self, text: str, original: str) -> str:
        """Return `text`, which is to replace `original`, with its real secrets.

        Only those that were there or that the user has typed come back, so none moves from one file to another.
        """
        if not REMAINS.search(text):
            return text
        literals = {literal: literal for literal in REMAINS.findall(original)}
        real = {**literals, **self.typed, **self._masked(original)[1]}
        if unknown := [mask for mask in REMAINS.findall(text) if mask not in real]:
            raise MaskError(
                f"{unknown[0]} hides a secret that is not in this file. Read the file again, and copy its masks whole."
            )
        # It may be moved out of the surroundings by which it was known.
        self._known |= {real[mask] for mask in REMAINS.findall(text) if real[mask] != mask and _is_distinct(real[mask])}
        return REMAINS.sub(lambda mask: real[mask[0]], text)

    def _learn_words(self, values: Iterable[str]) -> None:
        words = (value for value in values if len(value) >= 6 and not _is_distinct(value))
        self._words |= {word for word in words if not (word.isdigit() or is_placeholder(word))}

    def _places_of_known(self, text: str) -> Iterator[Span]:
        """Yield where `text` has a known secret, or a mask already."""
        yield from (mask.span() for mask in MASK.finditer(text))
        for value in self._known:
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))
        for word in self._words:
            if word in text:
                yield from (found.span() for found in re.finditer(ALONE.format(re.escape(word)), text))

    def _masked(self, text: str, more: Iterable[Span] = ()) -> tuple[str, dict[str, str]]:
        """Return the masked text, and the secret behind each of its new masks."""
        typed_masks = {secret: mask for mask, secret in self.typed.items()}
        pieces: list[str] = []
        real: dict[str, str] = {}
        done = 0
        for start, end in _merged(itertools.chain(self._places_of_known(text), _detected(text), more)):
            secret = text[start:end]
            if not MASK.fullmatch(secret):
                digest = hmac.digest(self._key, secret.encode(errors="surrogatepass"), "sha256")
                mask = typed_masks.get(secret, f"[secret:{digest[:4].hex()}]")
                real[mask] = secret
                pieces += [text[done:start], mask]
                done = end
        return "".join([*pieces, text[done:]]), real


def map_texts(value: T, change: Callable[[str], str]) -> T:
    """Return a copy of an event, a call or JSON in which `change` has been applied to every text."""
    result: Any = value
    if isinstance(value, str):
        result = change(value)
    elif isinstance(value, tuple | list):
        result = type(value)(map_texts(item, change) for item in value)
    elif isinstance(value, Mapping):
        result = {key: map_texts(item, change) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **{each.name: map_texts(getattr(value, each.name), change) for each in fields(value)})
    return cast(T, result)


def _is_distinct(value: str) -> bool:
    """Say whether `value` can be masked anywhere. A word, a number or a path would garble the code that has it too."""
    return len(value) >= 8 and not COMMON_IN_CODE.fullmatch(value)


def _detected(text: str) -> Iterator[Span]:
    return itertools.chain(shaped(text), in_blocks(text), named(text))


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
