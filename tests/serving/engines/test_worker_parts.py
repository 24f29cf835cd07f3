"""The worker's sampling and its keeping of a cache, which need none of the heavy libraries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.serving.engines.worker.cache import Cache
from inhouse.serving.engines.worker.sampling import Sampling, sample


@pytest.mark.parametrize(
    ("sampling", "history", "possible"),
    [
        ({"temperature": 0}, [], {1}),
        ({"temperature": 1}, [], {0, 1, 2, 3}),
        ({"temperature": 9, "top_k": 2}, [], {1, 3}),
        ({"temperature": 9, "top_p": 0.85}, [], {0, 1, 3}),
        ({"temperature": 9, "top_p": 0}, [], {1}),
        ({"temperature": 9, "min_p": 0.5}, [], {1, 3}),
        ({"presence_penalty": 1}, [1], {3}),
        ({"frequency_penalty": 0.2}, [1, 1], {3}),
    ],
)
def test_only_what_the_settings_allow_is_sampled(sampling, history, possible):
    scores, random = [*np.log([0.2, 0.4, 0.1, 0.3]), -np.inf], np.random.default_rng(0)
    drawn = {sample(np.array(scores, np.float32), Sampling(**sampling), history, random) for _ in range(200)}
    assert drawn == possible


class Tape:
    """A recurrent one can go back only to a copy of itself."""

    def __init__(self, is_recurrent):
        self.ids, self.is_recurrent = [], is_recurrent

    def read(self, ids):
        self.ids += ids

    def checkpoint(self):
        return list(self.ids) if self.is_recurrent else None

    def rewind(self, length, checkpoint):
        self.ids = list(checkpoint) if self.is_recurrent else self.ids[:length]

    def clear(self):
        self.ids = []


TOKENS = st.lists(st.integers(0, 1), max_size=6)


@given(st.booleans(), st.lists(st.tuples(st.integers(0, 12), TOKENS, TOKENS, st.booleans()), max_size=8))
def test_the_cache_always_holds_just_the_prompt(is_recurrent, requests):
    tape = Tape(is_recurrent)
    cache = Cache(tape, batch=2, checkpoints=2)
    for kept, more, reply, is_given_up in requests:
        held = list(tape.ids)
        prompt = [*held[:kept], *more, 0]
        cached = cache.reuse(prompt)
        assert tape.ids == prompt[:cached]
        assert kept < len(held) or cached == len(held)
        reading = cache.read_up_to_last(prompt, [3])
        if is_given_up:
            next(reading, None)
        else:
            list(reading)
            cache.read([prompt[-1], *reply])
            assert tape.ids == prompt + reply


def reused(prompts, fixed):
    """How many tokens of each prompt a recurrent model did not read again, and the most checkpoints that it kept."""
    cache, counts, most = Cache(Tape(is_recurrent=True), batch=8, checkpoints=4), [], 0
    for prompt in prompts:
        counts.append(cache.reuse(prompt))
        list(cache.read_up_to_last(prompt, fixed))
        cache.read([prompt[-1], -1])
        most = max(most, len(cache._checkpoints))
    return counts, most


def test_a_recurrent_model_keeps_the_fixed_start_through_a_long_run():
    run = [[7] * 50 + [1] * (5 * step) for step in range(1, 10)]
    counts, most = reused([*run, [7] * 50 + [2, 2]], fixed=[50])
    assert (counts[-2:], most) == ([len(run[-2]) - 1, 50], 4)


def test_a_shared_start_that_nobody_named_is_read_again_only_once():
    assert reused([[7] * 50 + [task] * 5 for task in range(4)], fixed=[])[0] == [0, 0, 50, 50]
