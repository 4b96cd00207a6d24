"""Reading and validating the YAML that people write, with errors that name file and key."""

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from crlmaze.errors import InputError

MAX_FILE_BYTES = 2_000_000
MAX_VALUES = 1_000_000

Key = tuple[str | int, ...]


class Layer(NamedTuple):
    """Values, and where they were written: a file or option, and the key they stand under."""

    source: str
    values: Mapping[str, Any]
    under: Key = ()


class BadKey(ValueError):
    """Raised by a model's validator to blame one of its keys."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


def unknown(what: str, name: object, allowed: Iterable[str]) -> str:
    choices = list(allowed)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    return f"unknown {what} {name!r}; {hint}allowed: {', '.join(choices)}"


class Model(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise BadKey((str(key),), unknown("key", key, cls.model_fields))
        return values


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    # YAML reads 1e-4 as text, and Snakemake passes every nested --config value as text.
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def plain_name(value: object) -> str:
    """`Light` -> `light`, `CRL-Sup` -> `sup`."""
    return str(value).strip().lower().removeprefix("crl-")


def checked_name(value: object) -> str:
    """Names become folders and wildcards, so they are kept to safe characters."""
    name = plain_name(value)
    if value is None or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
        raise ValueError(f"{value!r} is not a name; use up to 64 letters, digits, '_', '.' and '-'")
    return name


Number = Annotated[float, BeforeValidator(_number)]
Integer = Annotated[int, BeforeValidator(_number)]
Count = Annotated[Integer, Field(ge=1)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Name = Annotated[str, BeforeValidator(checked_name)]
lower_case = BeforeValidator(lambda value: str(value).strip().lower())


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would keep the last of two equal keys without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                # As it is read, by which `on` and `yes` are one key.
                name = key.value if key.value == "<<" else self.construct_object(key)
                if name in seen:
                    problem = f"the key {key.value!r} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(name)
        return super().construct_mapping(node, deep)


def _decimal(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    """YAML 1.1 would read 064 as octal, and 1:30 as ninety."""
    text = loader.construct_scalar(node)
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else text


_Loader.add_constructor("tag:yaml.org,2002:int", _decimal)
# No setting is a date, but a folder may be named like one.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


def parse_yaml(text: str | bytes, source: str, may_be_empty: bool = False) -> Layer:
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        problem = error.problem
        if error.problem_mark:
            # Quoted, so that a tab or a no-break space shows.
            number = error.problem_mark.line
            lines = (text if isinstance(text, str) else text.decode(errors="replace")).split("\n")
            problem = f"line {number + 1}: {problem}, in {[*lines, ''][number][:70]!r}"
        raise InputError(f"{source}: {problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}; save it as UTF-8") from None
    if values is None and may_be_empty:
        values = {}
    if not isinstance(values, dict):
        raise InputError(f"{source}: expected lines of the form 'key: value', and found none")
    # Aliases can make a short file stand for any number of values.
    found: list[Any] = [values]
    for value in found:
        found += (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        if len(found) > MAX_VALUES:
            raise InputError(f"{source}: holds more than the limit of {MAX_VALUES:,} values")
    return Layer(source, values)


def read_yaml(path: Path, may_be_empty: bool = False) -> Layer:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return parse_yaml(path.read_bytes(), str(path), may_be_empty)


def merge(*mappings: Mapping[str, Any]) -> dict[str, Any]:
    """Later values win; nested mappings are merged key by key."""
    merged: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping):
                value = merge(merged[key], value)
            merged[key] = value
    return merged


def _depth(values: Any, key: Key) -> int:
    for depth, part in enumerate(key):
        try:
            values = values[part]
        except (LookupError, TypeError):
            return depth
    return len(key)


def blame(layers: Sequence[Layer], key: Key, message: str) -> InputError:
    """An error that names the last layer to have set `key`. List items count from 1."""
    layer = max(reversed(layers), key=lambda layer: _depth(layer.values, key))
    parts = [f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in (*layer.under, *key)]
    return InputError(": ".join(filter(None, [layer.source, "".join(parts)[1:], message])))


def validate[M: BaseModel](model: type[M], layers: Sequence[Layer]) -> M:
    try:
        return model.model_validate(merge(*(layer.values for layer in layers)))
    except ValidationError as error:
        first = error.errors()[0]
        key = tuple(part for part in first["loc"] if part != "[key]")
        cause = first.get("ctx", {}).get("error")
        if cause is not None:
            message = str(cause)
        elif first["type"] == "missing":
            message = "is required"
        else:
            message = f"{first['msg'].removeprefix('Input ')}, got {first['input']!r:.60}"
        raise blame(layers, key + getattr(cause, "key", ()), message) from None
