"""Putting masks in the place of secrets, and the secrets back in the place of masks."""

import hmac
import re
import secrets
from collections.abc import Iterator, Mapping

MASK = re.compile(r"\[secret:[0-9a-f]{8}\]")
REMAINS = re.compile(r"\[secret:[0-9a-f]+\]?")
"""A mask, or what an edit has left of one."""
SECRET_NAME = r"(?i:secret|token|passw(?:or)?d|passphrase|credential|(?:api|access|private|auth|master)[_-]?key)"
NAMED = re.compile(rf"{SECRET_NAME}|(?i:(?:^|_)(?:key|pass|pw|salt|dsn)$)")
KEY_BLOCK = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000})")
KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/]{20,}=*")
TOKENS = (
    r"A[KS]IA[0-9A-Z]{16}\b",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"glpat-[\w-]{20,}",
    r"xox[abprs]-[\w-]{10,}",
    r"sk(?<![\w-]sk)(?:-|_live_)(?=[\w-]{0,40}\d)[\w-]{24,}",
    r"hf_(?=[a-z]*[A-Z0-9])[A-Za-z0-9]{34}\b",
    r"npm_[A-Za-z0-9]{36}\b",
    r"AIza[\w-]{35}",
    r"eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
)
MIXED = r"""(?=[^\s"']{0,200}\d)(?=[^\s"']{0,200}[A-Za-z])"""
SHAPES = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        f"({'|'.join(TOKENS)})",
        r"://[\w.%+-]{0,100}:(?![$<{%*]|pass(?:word)?@)([^\s/@\"'`\[\]]{4,200})@",
        rf"(?:Bearer|Basic) {MIXED}([\w.~+/=-]{{16,}})",
        rf"""{SECRET_NAME}(?i:[_-]?(?:access_)?key)?["']?[ \t]{{0,40}}[:=][ \t]{{0,40}}(?:"""
        rf"""["']{MIXED}([^\s"'`$<>{{}}\[\]\\]{{10,}}+)["']"""
        rf"""|{MIXED}([\w+/=!@#%^&*~-]{{12,}}+)(?=["']|[ \t]*\r?(?m:$)))""",
    )
)
"""In each, the last group that took part is the secret."""
ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export )?([\w.-]+)[ \t]*[=:][ \t]*(?:"(.*?)"|'(.*?)'|(\S+))""")


class MaskError(ValueError):
    """The message is for the model."""


class Masks:
    """A mask is a keyed hash: the same for one secret throughout a process, and of no help in guessing it."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        self._known: frozenset[str] = frozenset()

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        self._known |= {value for name, value in variables.items() if NAMED.search(name) and _is_distinct(value)}

    def learn_file(self, text: str) -> None:
        """Of a file that is denied. Its secrets are then masked wherever else they turn up."""
        values = [(found[1], found[found.lastindex or 0]) for found in ASSIGNMENT.finditer(text)]
        known = {
            value for name, value in values if NAMED.search(name) or re.fullmatch(rf"{MIXED}[\w+=-]{{20,}}", value)
        }
        known.update(text[start:end] for start, end in _shaped(text))
        known.update(text.split() if len(text.split()) == 1 and not values else ())
        self._known |= set(filter(_is_distinct, known))

    def learn_keys(self, text: str) -> None:
        """Shown without the lines around it, a line of a private key has no shape to know it by."""
        self._known |= {text[start:end] for start, end in _key_lines(text)}

    def masked(self, text: str) -> str:
        """Lines keep their numbers."""
        return self._masked(text)[0]

    def unmasked(self, text: str, original: str) -> str:
        """`text` is to replace `original`. Only secrets that were there come back, so none moves to another file."""
        if not REMAINS.search(text):
            return text
        real = {literal: literal for literal in REMAINS.findall(original)} | self._masked(original)[1]
        if unknown := [mask for mask in REMAINS.findall(text) if mask not in real]:
            raise MaskError(
                f"{unknown[0]} hides a secret that is not in this file. Read the file again, and copy its masks whole."
            )
        # It may be moved out of the surroundings by which it was known.
        self._known |= {real[mask] for mask in REMAINS.findall(text) if real[mask] != mask and _is_distinct(real[mask])}
        return REMAINS.sub(lambda mask: real[mask[0]], text)

    def _masked(self, text: str) -> tuple[str, dict[str, str]]:
        known = (
            found.span() for value in self._known if value in text for found in re.finditer(re.escape(value), text)
        )
        masks = [found.span() for found in MASK.finditer(text)]
        spans: list[tuple[int, int]] = []
        for start, end in sorted([*known, *_shaped(text), *masks]):
            first, last = spans.pop() if spans and start < spans[-1][1] else (start, end)
            spans.append((first, max(last, end)))
        pieces, real, done = [], {}, 0
        for start, end in spans:
            if not MASK.fullmatch(secret := text[start:end]):
                digest = hmac.digest(self._key, secret.encode(errors="surrogatepass"), "sha256")
                real[mask := f"[secret:{digest[:4].hex()}]"] = secret
                pieces += [text[done:start], mask]
                done = end
        return "".join([*pieces, text[done:]]), real


def _is_distinct(value: str) -> bool:
    """Masking a word, a number or a path would garble the code that has it too."""
    return len(value) >= 8 and not re.fullmatch(
        r"[a-z_-]{,11}|\d{,11}|[/~.$].*|https?://[^@]*|.*\n.*", value, re.DOTALL
    )


def _shaped(text: str) -> Iterator[tuple[int, int]]:
    for shape in SHAPES:
        yield from (found.span(found.lastindex or 0) for found in shape.finditer(text))
    yield from _key_lines(text)


def _key_lines(text: str) -> Iterator[tuple[int, int]]:
    for block in KEY_BLOCK.finditer(text):
        yield from (line.span() for line in KEY_LINE.finditer(text, *block.span(1)))
