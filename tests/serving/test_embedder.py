import numpy as np
import pytest

from inhouse.serving.embedder import Embedder


@pytest.fixture(scope="module")
def embed(embedder_folder):
    return Embedder(embedder_folder)


def test_texts_of_like_meaning_lie_close(embed):
    task = embed("Fix the failing temperature conversion test")
    related, unrelated = embed("Celsius to Fahrenheit gave wrong results"), embed("Fix the login page's layout")
    assert np.dot(task, related) > np.dot(task, unrelated) + 0.1


@pytest.mark.parametrize("text", ["Café in 東京 is open", "caf\udce9", "word " * 5000], ids=["mixed", "bytes", "long"])
def test_a_text_in_latin_letters_gives_a_unit_vector(embed, text):
    vector = embed(text)
    assert (len(vector), np.linalg.norm(vector)) == (384, pytest.approx(1, abs=1e-4))


@pytest.mark.parametrize(
    "text", ["", "😀", "用 pytest 运行测试", "ฐานข้อมูล", "データベース", "데이터베이스", "डेटाबेस", "база данных"]
)
def test_a_text_that_the_model_cannot_read_gives_no_vector(embed, text):
    assert embed(text) == []
