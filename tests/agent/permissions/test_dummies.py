"""A hidden .env file's stand-in has its keys and values of the same kinds, and nothing else of it."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.agent.secrets.dummies import HEADER, with_dummy_values


def entries(text):
    header, *lines = with_dummy_values(text).splitlines()
    assert header == HEADER
    return lines


@pytest.mark.parametrize(
    ("line", "dummy"),
    [
        ("PORT=3001 # the web", "PORT=8000"),
        ("WORKERS = 37\r\n", "WORKERS=10"),
        ("RATE=2.75", "RATE=0.5"),
        ("export DEBUG=True", "export DEBUG=False"),
        ("LOG_LEVEL=DEBUG", "LOG_LEVEL=INFO"),
        ("NODE_ENV='production'", "NODE_ENV=development"),
        ("DB_PASSWORD=production", "DB_PASSWORD=dummy"),
        ("DB_HOST=db.corp", "DB_HOST=localhost"),
        ("EMPTY=", "EMPTY="),
        (
            "DB=postgresql+psycopg://me:p@ss@db.corp:5432/shop?k=v",
            "DB=postgresql+psycopg://dummy:dummy@localhost:9999/0",
        ),
        ("API=https://api.corp", "API=https://localhost:9999"),
        ("DB=sqlite:///shop.db", "DB=sqlite:///:memory:"),
        ('ORIGINS=["a", "b"]', "ORIGINS=[]"),
        (f"FERNET_KEY={'k3' * 21}x=", f"FERNET_KEY={'A' * 43}="),
        ('NOTE="één\nINNER=line \\" more"', "NOTE=dummy"),
    ],
)
def test_a_value_keeps_its_kind(line, dummy):
    assert entries(line) == [dummy]


def test_comments_and_loose_lines_are_left_out():
    text = "# OLD=hush\nhush\nKEY=-----BEGIN KEY-----\nMIIB\nab_c=\n-----END KEY-----\nQm9vazEy=\nQm9vaw==\nLAST=x"
    assert entries(text) == ["KEY=dummy", "LAST=dummy"]


@settings(derandomize=True, max_examples=200)
@given(st.binary(min_size=12, max_size=300), st.sampled_from(['K="{}"', "K='{}'", "K={}", "K=a://u:{}@h/", 'K="{}']))
def test_nothing_of_an_encoded_secret_is_left(secret, form):
    lines = base64.encodebytes(b"\x85\xeb\x21" + secret).decode().split()
    separator = "\n" if form[2] in "\"'" else ""
    [entry] = entries(form.format(separator.join(lines)))
    assert entry.startswith("K=") and "hesh" not in entry
