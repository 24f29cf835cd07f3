"""Options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Option

from inhouse.runtime.cli.arguments import choices

MODEL = "A catalog name, a hub repository, a GGUF file or a model's folder."
Model = Annotated[str | None, Option(metavar="MODEL", help=MODEL, autocompletion=choices.models)]
Context = Annotated[int | None, Option(metavar="TOKENS", help="The engine's context size.")]
Think = Annotated[
    str | None,
    Option(metavar="EFFORT", help="none, low, medium (the default) or high.", autocompletion=choices.efforts),
]
Host = Annotated[str | None, Option(metavar="ADDRESS", help="127.0.0.1 by default. Others need INHOUSE_API_KEY.")]
Port = Annotated[int | None, Option(metavar="N", help="8765 by default.")]
Engine = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="llama-server, vllm, mlx, transformers or llama-cpp-python.",
        autocompletion=choices.engines,
    ),
]
Endpoint = Annotated[
    str | None, Option(metavar="URL", help="An OpenAI-compatible server. Its key goes in INHOUSE_ENDPOINT_KEY.")
]
AddDir = Annotated[
    list[Path] | None, Option("--add-dir", metavar="FOLDER", help="Work in this folder too. Repeat it for more.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
AsJsonLines = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Plan = Annotated[bool, Option("--plan", help="Only look, until you have approved a plan.")]
Yes = Annotated[
    bool, Option("--yes", "-y", help="Approve a first download, a plan, and what would be asked inside the sandbox.")
]
