"""Finding a vocabulary's added tokens in a text, so that they can be kept from counting as tokens."""

import re
from collections.abc import Iterable


class AddedTokens:
    def __init__(self, tokens: Iterable[str]) -> None:
        # One pattern of them all would be slow: there can be thousands, and each would be tried at every "<".
        self.tokens = {token for token in tokens if len(token.strip()) > 1}
        self._lengths = set(map(len, self.tokens))
        self._start = re.compile("|".join({re.escape(token[0]) for token in self.tokens}) or "(?!)")

    def broken(self, text: str, separator: str) -> str:
        """Return `text` with `separator` after the first character of each added token in it."""

        def split(start: re.Match[str]) -> str:
            at = start.start()
            begins_token = any(text[at : at + length] in self.tokens for length in self._lengths)
            return start[0] + separator if begins_token else start[0]

        return self._start.sub(split, text)
