"""Naming a file with @."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from inhouse.agent.text.quoting import outside_code_blocks
from inhouse.runtime.session.attached_images import MENTION, is_image_name

MOST_SUGGESTIONS = 50


def matching(word: str, names: Iterable[str]) -> list[str]:
    """Return the names that have the word's letters in order, the likeliest first."""
    word = word.lower()

    def has_letters(name: str) -> bool:
        rest = iter(name.lower())
        return all(letter in rest for letter in word)

    def rank(name: str) -> tuple[bool, bool, int, str]:
        low = name.lower()
        return not (low.startswith(word) or low.rpartition("/")[2].startswith(word)), word not in low, len(name), name

    return sorted(filter(has_letters, names), key=rank)[:MOST_SUGGESTIONS]


def written(name: str) -> str:
    return f'@"{name}"' if re.search(r"\s", name) else f"@{name}"


def plain(text: str, folder: Path) -> str:
    """Remove the @ from each mention of a file, so that the model gets the name as its tools take it.

    Any other @ stays: that of a decorator, and that of an image, which attaches it.
    """

    def name(found: re.Match[str]) -> str:
        path = found[1].strip('"')
        return found[1] if os.path.exists(folder / path) and not is_image_name(path) else found[0]

    return outside_code_blocks(text, lambda part: MENTION.sub(name, part))
