"""The configuration's schema. config/README.md describes each key."""

import json
import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator

from crlmaze.inputs import (
    Count,
    Fraction,
    Integer,
    Model,
    Name,
    NonNegative,
    Number,
    lower_case,
)

MAX_INSTANCES = 256
MAX_RUNS = 50_000
# The kind of a strategy that was trained elsewhere, and scored with `Scorer`.
EXTERNAL = "external"
PAPER_STRATEGIES = ("naive", "sup", "static", "unsup", "multienv")

Resolution = Annotated[Literal["320x240", "160x120"], lower_case]
Matrix = Annotated[Literal["auto", "whole", "sampled"], lower_case]
Seed = Annotated[Integer, Field(ge=0, lt=2**31)]


def _argument(value: Any) -> Any:
    """Snakemake passes every nested --config value as text, and YAML reads 1e-4 as text."""
    if isinstance(value, dict):
        return {key: _argument(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_argument(inner) for inner in value]
    with suppress(ValueError):
        return json.loads(value.lower()) if isinstance(value, str) else value
    return value


# Keyword arguments for a class.
Arguments = Annotated[dict[str, JsonValue], BeforeValidator(lambda value: _argument(value or {}))]
# A built-in name, or FILE.py:CLASS.
PartName = Annotated[str, AfterValidator(lambda name: name if ":" in name else name.lower())]


class AgentSettings(Model):
    """The part of training that a strategy may know: all but the schedule."""

    # Batch norm needs two instances, and a rollout's last step gives only its bootstrap value.
    instances: Annotated[Integer, Field(ge=2, le=MAX_INSTANCES)]
    rollout_steps: Annotated[Integer, Field(ge=2, le=1000)]
    learning_rate: Annotated[Number, Field(gt=0)]
    discount: Fraction
    reward_scale: Annotated[Number, Field(gt=0)]
    exploration: Fraction
    norm_penalty: NonNegative
    activation: Annotated[Literal["selu", "relu"], lower_case]
    precision: Annotated[Literal["auto", "bf16", "fp32"], lower_case]
    # A key with a default here is left out of a run's identity while it has that value. So give a
    # new key the default that keeps what earlier runs computed.
    network: PartName = "paper"
    network_settings: Arguments = Field(default={})
    learner: PartName = "a2c"
    learner_settings: Arguments = Field(default={})
    optimiser: PartName = "adam"
    optimiser_settings: Arguments = Field(default={})
    weight_averaging: Annotated[Fraction, Field(lt=1)] = 0


class Training(AgentSettings):
    updates: Annotated[Count, Field(le=10_000_000)]
    resolution: Resolution
    test_every: Annotated[Integer, Field(ge=0)] = 0
    test_episodes: Annotated[Count, Field(le=100_000)] = 20


WHOLE_EPISODE = "episode"


class Protocol(Model):
    """How one run is tested."""

    episodes: Annotated[Count, Field(le=100_000)]
    refresh_steps: Annotated[Integer, Field(ge=0, le=100_000)]
    matrix: Literal["whole", "sampled"] = "whole"


class Evaluation(Model):
    episodes: Annotated[Count, Field(le=100_000)]
    refresh_steps: int | Literal["episode"]
    matrix: Matrix = "auto"

    @field_validator("refresh_steps", mode="plain")
    @classmethod
    def _steps_or_episode(cls, value: Any) -> int | str:
        text = str(value).strip().lower()
        if text != WHOLE_EPISODE and not (text.isdecimal() and int(text) <= 100_000):
            raise ValueError(f"allowed: {WHOLE_EPISODE}, or 0 to 100,000; got {value!r}")
        return text if text == WHOLE_EPISODE else int(text)


def _split(value: Any) -> Any:
    return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _folder(value: Any) -> Path:
    # Snakemake would take braces for wildcards.
    if not isinstance(value, str | int | float | date | Path) or not re.fullmatch(
        r"[^{}\n\0]+", str(value).strip()
    ):
        raise ValueError(f"must be a folder's path, without braces; got {value!r}")
    return Path(str(value).strip()).expanduser()


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", value):
        raise ValueError(f"allowed: auto, cpu, cuda or cuda:N; got {value!r}")
    return value


Device = Annotated[str, lower_case, AfterValidator(_device)]
Names = Annotated[
    list[Name],
    BeforeValidator(_split),
    Field(min_length=1),
    AfterValidator(lambda names: list(dict.fromkeys(names))),
]
Folder = Annotated[Path, BeforeValidator(_folder)]
Values = Annotated[dict[str, Any], BeforeValidator(lambda value: value or {})]


class Config(Model):
    scenarios: Names
    strategies: Names
    seeds: Annotated[Count, Field(le=MAX_RUNS)]
    first_seed: Seed
    results_dir: Folder
    maps_dir: Folder
    device: Device
    checkpoint_seconds: NonNegative
    reduced: bool
    use_published: Literal["auto"] | bool
    titles: dict[
        Name, Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]
    ]
    training: Training
    evaluation: Evaluation
    strategy_settings: dict[Name, Values]
    scenario_settings: dict[Name, dict[Name, Values]]
    override: Values


class Job(Model):
    """One scenario and strategy with every setting resolved: all that a run needs but its seed."""

    scenario: str
    strategy: str
    # A built-in strategy's name, or FILE.py:CLASS.
    kind: str
    reduced: bool
    training: Training
    options: dict[str, Any]
    # Whether `override` sets the updates, which then win over the tasks' own.
    overrides_updates: bool = False
