"""The configuration's schema. config/README.md describes each key."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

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

Resolution = Annotated[Literal["320x240", "160x120"], lower_case]
Seed = Annotated[Integer, Field(ge=0, lt=2**31)]


class LearnerSettings(Model):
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


class Training(LearnerSettings):
    updates: Annotated[Count, Field(le=10_000_000)]
    resolution: Resolution


class Evaluation(Model):
    episodes: Annotated[Count, Field(le=100_000)]
    refresh_steps: Annotated[Integer, Field(ge=0, le=100_000)]


def _split(value: Any) -> Any:
    return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _folder(value: Any) -> Path:
    # Snakemake would take braces for wildcards.
    if not isinstance(value, str | int | Path) or not re.fullmatch(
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
