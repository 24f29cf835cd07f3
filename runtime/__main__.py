"""The command, for a process that must start this very installation."""

from inhouse.runtime.cli import main

main()
