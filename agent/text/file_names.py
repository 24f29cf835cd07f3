"""Finding the files that a text names."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

PATH = re.compile(r"[\w./-]*\w")


def named(text: str, names: Collection[str]) -> list[str]:
    """Return those of `names` that `text` gives by path, by file name, or as in "README" and "the changelog"."""
    words = set(spaced(text, names))
    for word in words:
        text = text.replace(word, "")
    words.update(word.removeprefix("./") for word in PATH.findall(text))
    titles = set(re.findall(r"\bthe (\w+)", text.lower()))

    def is_named(path: PurePosixPath) -> bool:
        by_stem = (path.stem.isupper() and path.stem in words) or (path.suffix == ".md" and path.stem.lower() in titles)
        return by_stem or str(path) in words or path.name in words

    return [name for name in names if is_named(PurePosixPath(name))]


def spaced(text: str, names: Iterable[str]) -> list[str]:
    """Return the paths and file names in `text` that hold a space."""
    found = set()
    for name in names:
        if " " not in name:
            continue
        for form in (name, PurePosixPath(name).name):
            if " " in form and form in text:
                found.add(form)
                break
    return sorted(found)


def mentioned_paths(text: str, names: Collection[str]) -> list[str]:
    """Return every word of `text` that looks like a path, and those of `names` that it gives in another way."""
    paths = [word for word in PATH.findall(text) if "/" in word]
    return paths + named(text, names)
