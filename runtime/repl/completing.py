"""What is offered after / and @."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from inhouse.runtime.repl import mentions
from inhouse.runtime.session.project_files import project_files

BEGUN_MENTION = re.compile(r'(?<!\S)@(?:"([^"]*)|([^\s"]*))$')


def file_completions(begun: re.Match[str], files: list[str]) -> list[Completion]:
    """Return the ways to finish a mention that has been begun, the likeliest first."""
    names = mentions.matching(begun[1] or begun[2] or "", files)
    return [Completion(f"{mentions.written(name)} ", -len(begun[0]), display=name) for name in names]


class PromptCompleter(Completer):
    """It completes commands and file names for one prompt only, since a turn changes the files."""

    def __init__(
        self, folder: Path, commands: Mapping[str, str], arguments: Callable[[str], Mapping[str, str]]
    ) -> None:
        self._folder = folder
        self._commands = commands
        self._arguments = arguments

    @cached_property
    def _files(self) -> list[str]:
        return project_files(self._folder)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if found := BEGUN_MENTION.search(document.current_line_before_cursor):
            yield from file_completions(found, self._files)
        elif found := re.fullmatch(r"/(?:(\S+) )?(\S*)", document.text_before_cursor):
            for word, about in (self._arguments(found[1]) if found[1] else self._commands).items():
                if word.startswith(found[2]):
                    label = word if found[1] else f"/{word}"
                    yield Completion(word, -len(found[2]), label, " ".join(about.split()))
