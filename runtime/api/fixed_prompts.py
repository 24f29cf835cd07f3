"""Telling which clients' system text and tools will come again, and so are worth a saved state."""

import itertools
from collections import deque
from dataclasses import replace

from inhouse.serving.chat import Request

MIN_CHARACTERS = 2000
FREE_VARIANTS = 4
"""How many different system texts one set of tools gets saved at first sight."""
KEPT_VARIANTS = 32
KEPT_TOOL_SETS = 64


class FixedPrompts:
    """Some clients put the time, or search results, into their system text. Saving each would only wear the disk."""

    def __init__(self) -> None:
        self._variants: dict[int, deque[int]] = {}
        """The hashes of the recent system texts, by the hash of their tools' names."""

    def marked(self, request: Request) -> Request:
        """Return the request with its leading system messages marked as fixed, if they are long and likely to recur."""
        system = [m.text for m in itertools.takewhile(lambda message: message.role == "system", request.messages)]
        size = sum(map(len, system)) + sum(len(tool.description) + len(str(tool.parameters)) for tool in request.tools)
        if not system or size < MIN_CHARACTERS:
            return request
        tools = hash(tuple(tool.name for tool in request.tools))
        variants = self._variants.pop(tools, deque(maxlen=KEPT_VARIANTS))
        self._variants[tools] = variants
        if len(self._variants) > KEPT_TOOL_SETS:
            del self._variants[next(iter(self._variants))]
        variant = hash(tuple(system))
        if variant not in variants:
            variants.append(variant)
            if len(variants) > FREE_VARIANTS:
                return request
        return replace(request, fixed=len(system), counts_reread=False)
