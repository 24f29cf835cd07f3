"""The message that is being typed while a turn runs. The screen is the turn's then, so it has a small editor."""

import contextlib
from pathlib import Path

from prompt_toolkit.buffer import Buffer, CompletionState
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from rich.text import Text

from inhouse.hardware.errors import Problem
from inhouse.runtime.display.terminal import styled
from inhouse.runtime.repl import pasting
from inhouse.runtime.repl.completing import BEGUN_MENTION, file_completions
from inhouse.runtime.session.project_files import project_files


def edit(draft: Buffer, key: KeyPress) -> None:
    """Do to the draft what the key does at the prompt. Any other key does nothing."""
    match key.key:
        case Keys.Backspace:
            draft.delete_before_cursor()
        case Keys.Delete:
            draft.delete()
        case Keys.Left:
            draft.cursor_position -= 1
        case Keys.Right:
            draft.cursor_position += 1
        case Keys.Home | Keys.ControlA:
            draft.cursor_position = 0
        case Keys.End | Keys.ControlE:
            draft.cursor_position = len(draft.text)
        case Keys.ControlU:
            draft.delete_before_cursor(draft.cursor_position)
        case Keys.ControlW:
            draft.delete_before_cursor(-(draft.document.find_start_of_previous_word(WORD=True) or 0))
        case Keys.ControlV:
            with contextlib.suppress(Problem):  # The draft then shows no mark.
                draft.insert_text(pasting.from_clipboard())
        case _ if key.key in (Keys.BracketedPaste, Keys.ControlJ) or not isinstance(key.key, Keys):
            draft.insert_text(pasting.pasted(key.data))


def complete_mention(draft: Buffer, folder: Path) -> None:
    """Finish the @ before the cursor with the likeliest file, or with the next if that has just been done."""
    if not draft.complete_state:
        begun = BEGUN_MENTION.search(draft.document.current_line_before_cursor)
        if begun and (found := file_completions(begun, project_files(folder))):
            draft.complete_state = CompletionState(draft.document, found)
    draft.complete_next()


def suggestions(draft: Buffer, width: int) -> Text:
    """Return the file that Tab has chosen and those that come next, on one line. It is empty if none is offered."""
    state = draft.complete_state
    offered = state.completions[state.complete_index :] if state else []
    line = styled(*((f"  {each.display_text}", "dim" if index else "cyan") for index, each in enumerate(offered)))
    line.truncate(width, overflow="ellipsis")
    return line


def drawn(draft: Buffer, width: int) -> Text:
    """Return the part of the draft around its cursor, on one line."""
    text = draft.text.replace("\n", " ")
    cursor = draft.cursor_position
    return styled(
        (text[:cursor][1 - width :], ""), (text[cursor : cursor + 1] or " ", "reverse"), (text[cursor + 1 :], "")
    )
