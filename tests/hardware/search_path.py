"""A PATH that holds only the programs that a test puts there."""

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Empties PATH, and gives a function that adds a shell script to it."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, script=""):
        program = folder / name
        program.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        program.chmod(0o755)
        return program

    return install
