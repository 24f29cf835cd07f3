"""Choosing a token from its scores, in the order of llama.cpp's samplers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from inhouse.serving.worker.cache import Logits

PENALISED = 64
"""How many of the last tokens count as present."""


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
    count = sampling.top_k if 0 < sampling.top_k < len(logits) else len(logits)
    best = np.argpartition(-logits, count - 1)[:count]
    best = best[np.argsort(-logits[best])]
    scores = logits[best].astype(np.float64) - logits[best[0]]
    odds = np.exp(scores)
    likely = (odds.cumsum() - odds < sampling.top_p * odds.sum()) & (odds >= sampling.min_p)
    likely[0] = True
    weights = np.exp(scores[likely] / sampling.temperature)
    return int(random.choice(best[likely], p=weights / weights.sum()))
