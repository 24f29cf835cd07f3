import contextlib


class RecordedProgress:
    def __init__(self):
        self.notes, self.steps, self.shares = [], [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, share):
        self.shares.append(share)

    @contextlib.contextmanager
    def step(self, title):
        self.steps.append(title)
        yield self.advance


class InterruptedProgress(RecordedProgress):
    """Ctrl-C, as soon as the work has advanced."""

    def advance(self, share):
        raise KeyboardInterrupt
