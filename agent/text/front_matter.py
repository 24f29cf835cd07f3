"""Reading the YAML front matter of a Markdown file."""

import re

import yaml

FRONT_MATTER = re.compile(r"---[ \t]*\n(.{0,16000}?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


def load_yaml(text: str) -> object:
    """Parse YAML into strings, lists and dicts only. Empty text gives an empty dict, and invalid text gives None."""
    try:
        return yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
