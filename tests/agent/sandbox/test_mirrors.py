"""Commands get the user's settings for package mirrors, without credentials."""

import tomllib

import pytest

from inhouse.agent.sandbox.mirrors import mirror_files, mirror_variables
from tests.trees import lay

SETTINGS = {
    ".config/pip/pip.conf": "\ufeff[global]\r\nindex-url = https://me:hush@mirror.test/pypi\r\nproxy = hush@a\r\n",
    ".npmrc": "registry=https://mirror.test/npm/ ; hush\n//mirror.test/npm/:_authToken=hush\n_auth=hush\n",
    ".m2/settings.xml": (
        '<settings xmlns="urn:maven"><!-- hush --><servers><server><password>hush</password></server></servers>'
        "<mirrors><mirror><id>own</id><url>https://mirror.test/maven?key=hush</url></mirror></mirrors>"
        "<profiles><profile><properties><id>hush</id></properties></profile></profiles></settings>"
    ),
    ".cargo/config.toml": (
        '[source.crates-io]\nreplace-with = "own"\n[registries.own]\nindex = "sparse+https://mirror.test/cargo/"\n'
        'token = "hush"\n[env]\nKEY = "hush"\n'
    ),
    ".config/uv/uv.toml": '[[index]]\nurl = "https://hush@mirror.test/uv"\ndefault = true\n',
    ".config/go/env": "GOPROXY=https://me:hush@mirror.test/go,direct\nGOAUTH=hush\n",
}


def test_each_file_names_its_mirror_and_no_credential(fenced, root):
    lay(root.parent, SETTINGS)
    shown = fenced().sh(f"cd; cat {' '.join(SETTINGS)}").output
    assert "hush" not in shown
    for name in ("pypi", "npm", "maven", "cargo", "uv", "go"):
        assert f"https://mirror.test/{name}" in shown


def test_toml_keeps_its_structure(tmp_path):
    lay(tmp_path, SETTINGS)
    files = dict(mirror_files(tmp_path, {}))
    assert tomllib.loads(files[".config/uv/uv.toml"]) == {"index": [{"url": "https://mirror.test/uv", "default": True}]}
    assert tomllib.loads(files[".cargo/config.toml"]) == {
        "source": {"crates-io": {"replace-with": "own"}},
        "registries": {"own": {"index": "sparse+https://mirror.test/cargo/"}},
    }


@pytest.mark.parametrize("name", [".config/pip/pip.conf", ".m2/settings.xml", ".cargo/config.toml"])
def test_a_damaged_file_is_left_out(tmp_path, name):
    lay(tmp_path, {name: "hush <["})
    assert not list(mirror_files(tmp_path, {}))


def test_an_address_with_a_token_in_its_path_is_left_out():
    variables = {"PIP_INDEX_URL": "https://mirror.test/Zq7Lw2Xc9Vb4Nm1K/simple", "UV_INDEX": "https://a:b@mirror.test"}
    assert mirror_variables(variables) == {"UV_INDEX": "https://mirror.test"}
