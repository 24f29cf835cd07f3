"""Comparing sequences, such as the tokens of two prompts."""

import itertools
import operator
from collections.abc import Sequence


def common_prefix_length(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
