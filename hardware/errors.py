"""Errors that a person can act on."""


class Problem(Exception):
    """The environment needs fixing. `cause` says what happened, `remedy` what to do next."""

    exit_status = 3

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause = cause
        self.remedy = remedy


class UsageProblem(Problem):
    """The command line or a setting is wrong."""

    exit_status = 2
