"""Keeping down the readings that llama.cpp follows at once.

It keeps a stack for each way to read the text so far. Where two alternatives of a union hold another union at the same
key, the stacks multiply with each level, and a model that keeps opening brackets would stall the engine for good.
Such alternatives are merged into one that allows all their values.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from inhouse.serving.grammar.schema.branches import MAX_DEPTH, MAX_OPTIONS, Branch, Branches, any_of, at_key, at_rest

MAX_MERGED_PARTS = 10_000
CONTAINERS = ("object", "array")


class Forks:
    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._readings: dict[tuple[int, ...], float] = {}
        self._limited: dict[frozenset[int], list[Branch]] = {}

    def limited(self, branches: Sequence[Branch]) -> list[Branch]:
        """Return `branches`, with those merged that would give too many readings.

        The same alternatives always give the same objects.
        """
        kept = [branch for branch in branches if branch.get("type") not in CONTAINERS]
        for kind in CONTAINERS:
            group = [branch for branch in branches if branch.get("type") == kind]
            key = frozenset(map(id, group))
            if key not in self._limited:
                crowded = len(group) > 1 and any(len(at) > 1 and sum(at) > MAX_OPTIONS for at in self._within(group, 0))
                self._limited[key] = [_merged(group)] if crowded else group
            kept += self._limited[key]
        return kept

    def _within(self, group: Sequence[Branch], depth: int) -> list[list[float]]:
        """Return, for each key or index, the number of readings of each alternative that has several there."""
        places: defaultdict[object, list[float]] = defaultdict(list)
        for branch in group:
            named = (*branch.get("properties", {}).items(), *enumerate(branch.get("prefixItems", ())))
            for place, part in (*named, *((None, part) for part in at_rest(branch))):
                readings = self._most(part, depth)
                if readings > 1:
                    places[place].append(readings)
        anywhere = places.pop(None, [])[:MAX_OPTIONS]
        return [anywhere, *(at + anywhere for at in places.values())]

    def _most(self, schema: object, depth: int) -> float:
        """Return how many readings one value of `schema` can have.

        That is infinite where the schema leads to recursion.
        """
        branches = self._branches.of(schema)
        key = tuple(map(id, branches))
        if key not in self._readings:
            self._readings[key] = math.inf
            if depth < MAX_DEPTH:
                group = [branch for branch in branches if branch.get("type") in CONTAINERS]
                self._readings[key] = max(len(branches), *map(sum, self._within(group, depth + 1)))
        return self._readings[key]


def _merged(group: Sequence[Branch]) -> Branch:
    """Return one alternative that allows all the values of a group of arrays, or of objects."""
    rest = [part for branch in group for part in at_rest(branch)]
    if group[0]["type"] == "array":
        return Branch(type="array", items=any_of([*rest, *(p for one in group for p in one.get("prefixItems", ()))]))
    keys = dict.fromkeys(key for branch in group for key in branch.get("properties", ()))
    if len(keys) * len(group) > MAX_MERGED_PARTS:
        return Branch(type="object")
    return Branch(
        type="object",
        properties={key: any_of([at_key(branch, key) for branch in group]) for key in keys},
        required=sorted(set.intersection(*(set(branch.get("required", ())) for branch in group))),
        additionalProperties=any_of(rest),
    )
