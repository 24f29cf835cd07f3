"""A stand-in for the embedder, to which texts are alike if they share a topic."""

import math
import random

from inhouse.agent.retrieval.passage import Embedder

TOPICS = (("parser", "grammar"), ("logo", "picture"), ("database", "postgres"), ("retry", "again"))


class ByTopic:
    def __init__(self, name="topics", size=64):
        self.texts = []
        self._size = size
        self.embedder = Embedder(name, self._embed)

    def _embed(self, text):
        self.texts.append(text)
        noise = random.Random(text.encode(errors="replace"))
        vector = [30 if any(word in text.lower() for word in topic) else 0 for topic in TOPICS]
        vector += [noise.gauss(0, 1) for _ in range(self._size)]
        return [value / math.hypot(*vector) for value in vector]
