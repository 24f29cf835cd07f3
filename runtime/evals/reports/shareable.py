"""A run's results without any private text.

The form is a list of allowed fields. Each is a number, a truth value or one of inhouse's own words. Nothing is copied
from a run and then cleaned, so a new field of the results stays out until it is listed here.
"""

from importlib.metadata import version
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from inhouse.models.catalog import catalog
from inhouse.models.profile import Aid, Effort, Extra
from inhouse.runtime.evals.failures import Failure
from inhouse.runtime.evals.results import Criterion, Run

FILE = "shareable.json"


def _in_catalog(name: object) -> str | None:
    """Return a model's name only if inhouse's catalog has it. Any other may be a path or a company's own."""
    return next((known for known in catalog() if known == str(name).lower()), None)


def _known_aids(names: list[str] | None) -> list[Aid] | None:
    return None if names is None else [aid for aid in Aid if aid.value in names]


PublicModel = Annotated[str | None, BeforeValidator(_in_catalog)]


class Allowed(BaseModel):
    model_config = ConfigDict(extra="ignore", from_attributes=True)


class SharedSettings(Allowed):
    model: PublicModel = None
    endpoint: Annotated[bool, BeforeValidator(bool)] = False
    engine: Literal["llama-server", "vllm", "mlx", "transformers", "llama-cpp-python"] | None = None
    context: int | None = None
    think: Effort | None = None
    attempts: int | None = None
    aids: Annotated[list[Aid] | None, BeforeValidator(_known_aids)] = None
    extras: list[Extra] | None = None


class SharedTrajectory(Allowed):
    steps: int | None
    discarded: int | None
    malformed: int | None
    repeated: int | None
    cached: int | None
    read: int | None
    generated: int | None


class SharedJudgement(Allowed):
    model: PublicModel
    scores: dict[Criterion, int]


class SharedResult(Allowed):
    solved: bool | None
    failure: Failure | None
    false_success: bool
    seconds: float
    trajectory: SharedTrajectory
    judgement: SharedJudgement | None = Field(serialization_alias="model_judged")


class SharedRun(Allowed):
    format: Literal[1] = 1
    inhouse: str = Field(default_factory=lambda: version("inhouse"))
    agent: Literal["inhouse", "other"]
    timeout: float
    settings: SharedSettings
    results: list[SharedResult]


def shareable(run: Run) -> str:
    shared = SharedRun(
        agent="other" if run.setup.command else "inhouse",
        timeout=run.setup.timeout,
        settings=SharedSettings.model_validate(run.setup.settings),
        results=[SharedResult.model_validate(result) for result in run.results],
    )
    return shared.model_dump_json(indent=1, by_alias=True, exclude_none=True) + "\n"
