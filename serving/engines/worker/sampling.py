"""Choosing a token from its scores, in the order of llama.cpp's samplers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from inhouse.serving.engines.worker.cache import Logits

PENALISED = 64
"""How many of the last tokens count as present."""
OUT_OF_REACH = 20
"""How far below the best score a token is dropped unsorted.

Its odds are then two in a billion, and sorting a whole vocabulary takes longer than a GPU's step.
"""


class Sampling(BaseModel):
    temperature: float = 0
    top_p: float = 1
    top_k: int = 0
    min_p: float = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0


def sample(logits: Logits, sampling: Sampling, history: Sequence[int], random: np.random.Generator) -> int:
    for token, count in Counter(history[-PENALISED:]).items():
        logits[token] -= sampling.presence_penalty + count * sampling.frequency_penalty
    if sampling.temperature <= 0:
        return int(logits.argmax())
    best = np.flatnonzero(logits >= logits.max() - OUT_OF_REACH * max(1, sampling.temperature))
    if 0 < sampling.top_k < len(best):
        best = best[np.argpartition(-logits[best], sampling.top_k - 1)[: sampling.top_k]]
    best = best[np.argsort(-logits[best])]
    scores = logits[best].astype(np.float64) - logits[best[0]]
    odds = np.exp(scores)
    likely = (odds.cumsum() - odds < sampling.top_p * odds.sum()) & (odds >= sampling.min_p)
    likely[0] = True
    weights = np.exp(scores[likely] / sampling.temperature)
    return int(random.choice(best[likely], p=weights / weights.sum()))
