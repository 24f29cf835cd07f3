from hypothesis import given
from hypothesis import strategies as st

from inhouse.serving.generation.passage import Passage
from inhouse.serving.generation.stops import Stops

TEXT = st.text("ab \n", max_size=4)
PIECES, STOPS = st.lists(TEXT, max_size=6), st.lists(TEXT, max_size=3)


def passed(sieve, pieces):
    return "".join(map(sieve.feed, pieces)) + sieve.finish()


@given(PIECES, STOPS)
def test_text_ends_before_the_first_stop_string_to_be_complete(pieces, stops):
    text, sieve = "".join(pieces), Stops(stops)
    hits = [
        (end, -len(stop), stop) for end in range(len(text) + 1) for stop in stops if stop and text[:end].endswith(stop)
    ]
    end, back, stop = min(hits, default=(len(text), 0, ""))
    assert (passed(sieve, pieces), sieve.found) == (text[: end + back], stop)


@given(PIECES, STOPS)
def test_a_passage_is_the_same_however_it_is_cut(pieces, stops):
    passage = Passage(stops)
    assert passed(passage, pieces) == passage.text == passed(Passage(stops), ["".join(pieces)])


def test_the_blanks_after_a_thought_trip_no_stop_string():
    assert passed(Passage(["\n"]), ["\n\n", "One.\nTwo."]) == "One."
