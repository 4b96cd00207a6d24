"""From layers of configuration to each scenario and strategy's `Job`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from crlmaze.config.parts import BUILT_IN, strategy_class
from crlmaze.config.settings import MAX_RUNS, Config, Job, Training
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.inputs import Key, Layer, blame, plain_name, read_yaml, unknown, validate
from crlmaze.wad.description import scenario_files

DEFAULT_CONFIG = Path("config/config.yaml")


def base_layers() -> list[Layer]:
    """The paper's settings, under the working copy's own if there is one."""
    shipped = read_yaml(SHIPPED / DEFAULT_CONFIG)
    if not DEFAULT_CONFIG.is_file():
        return [shipped]
    # These would win over the copy's general settings even after being deleted from it.
    defaults = {**shipped.values, "scenario_settings": {}}
    return [Layer(shipped.source, defaults), read_yaml(DEFAULT_CONFIG)]


def _with_plain_names(values: Any, depth: int) -> Any:
    """Spell names one way, so that `Light` in one layer merges with `light` in another."""
    if values is None:
        return {}
    if not depth or not isinstance(values, Mapping):
        return values
    return {plain_name(name): _with_plain_names(inner, depth - 1) for name, inner in values.items()}


def _normalised(layer: Layer) -> Layer:
    depths = {"strategy_settings": 1, "scenario_settings": 2}
    depths |= dict.fromkeys(("training", "evaluation", "override"), 0)
    values = {
        key: _with_plain_names(value, depths[key]) if key in depths else value
        for key, value in layer.values.items()
    }
    return Layer(layer.source, values)


class Experiment:
    """A configuration, checked whole when it is made."""

    def __init__(self, layers: Sequence[Layer] = (), base: bool = True) -> None:
        self._layers = [_normalised(layer) for layer in (*(base_layers() if base else ()), *layers)]
        self.config = config = validate(Config, self._layers)
        runs = len(config.scenarios) * len(config.strategies) * config.seeds
        if runs > MAX_RUNS:
            raise self._error(("seeds",), f"{runs:,} runs is past the limit of {MAX_RUNS:,}")
        self._check_names()
        self._check_keys()
        for scenario in {*config.scenarios, *config.scenario_settings}:
            for strategy in self.known_strategies:
                self.job(scenario, strategy)

    @cached_property
    def known_scenarios(self) -> list[str]:
        return list(scenario_files(self.config.maps_dir))

    @cached_property
    def known_strategies(self) -> list[str]:
        return list(self.config.strategy_settings)

    def job(self, scenario: str, strategy: str) -> Job:
        scenario = _one_of("scenario", scenario, self.known_scenarios)
        strategy = _one_of("strategy", strategy, self.known_strategies)
        kind, lineage = self._lineage(strategy)
        keys: list[Key] = [("training",), ("scenario_settings", scenario, "training")]
        for name in lineage:
            keys += [("strategy_settings", name), ("scenario_settings", scenario, name)]
        blocks = [block for key in (*keys, ("override",)) for block in self._blocks(key)]

        def fields_of(model: Any) -> list[Layer]:
            wanted = model.model_fields
            return [
                Layer(source, {key: values[key] for key in values if key in wanted}, under)
                for source, values, under in blocks
            ]

        options_model = strategy_class(kind).Settings
        # A missing key is blamed on the last layer, which should be the strategy's own.
        own = Layer(self._layers[-1].source, {}, ("strategy_settings", strategy))
        return Job(
            scenario=scenario,
            strategy=strategy,
            kind=kind,
            reduced=self.config.reduced,
            training=validate(Training, fields_of(Training)),
            options=validate(options_model, [*fields_of(options_model), own]).model_dump(
                mode="json"
            ),
        )

    def slice(self, job: Job, device: str) -> dict[str, Any]:
        """A complete configuration that holds this job and no other."""
        return self.config.model_dump(mode="json") | {
            "scenarios": [job.scenario],
            "strategies": [job.strategy],
            "seeds": 1,
            "first_seed": 0,
            "device": device,
            "training": job.training.model_dump(),
            "strategy_settings": {job.strategy: {"class": job.kind, **job.options}},
            "scenario_settings": {},
            "override": {},
        }

    def _blocks(self, key: Key) -> list[Layer]:
        blocks = []
        for layer in self._layers:
            values: Any = layer.values
            for part in key:
                values = values.get(part, {})
            blocks.append(Layer(layer.source, values, key))
        return blocks

    def _lineage(self, strategy: str) -> tuple[str, list[str]]:
        """The strategy's class, and the names whose settings it takes, its own last."""
        lineage, settings = [strategy], self.config.strategy_settings
        while "like" in settings[lineage[0]]:
            others = [name for name in self.known_strategies if name not in lineage]
            try:
                lineage.insert(0, _one_of("strategy", settings[lineage[0]]["like"], others))
            except InputError as error:
                raise self._error(("strategy_settings", lineage[0], "like"), str(error)) from None
        owner = next((name for name in reversed(lineage) if "class" in settings[name]), lineage[0])
        kind, key = str(settings[owner].get("class", owner)), ("strategy_settings", owner)
        if "class" not in settings[owner] and kind not in BUILT_IN:
            problem = unknown("strategy", kind, BUILT_IN)
            raise self._error(key, f"{problem}; a new one needs `like` or `class`")
        try:
            strategy_class(kind)
        except InputError as error:
            raise self._error((*key, "class"), str(error)) from None
        return kind, lineage

    def _check_names(self) -> None:
        config = self.config
        scenarios = ("scenario", self.known_scenarios)
        strategies = ("strategy", self.known_strategies)
        entries = ("strategy", ["training", *self.known_strategies])
        uses: list[tuple[Key, str, tuple[str, list[str]]]] = [
            *((("scenarios",), name, scenarios) for name in config.scenarios),
            *((("strategies",), name, strategies) for name in config.strategies),
        ]
        for scenario, names in config.scenario_settings.items():
            uses.append((("scenario_settings", scenario), scenario, scenarios))
            uses += [(("scenario_settings", scenario, name), name, entries) for name in names]
        for key, name, (what, known) in uses:
            if name not in known:
                raise self._error(key, unknown(what, name, known))

    def _check_keys(self) -> None:
        config, training = self.config, list(Training.model_fields)
        allowed = {
            name: [*strategy_class(self._lineage(name)[0]).Settings.model_fields, *training]
            for name in self.known_strategies
        }
        anywhere = list(dict.fromkeys(key for keys in allowed.values() for key in keys))
        blocks: list[tuple[Key, Mapping[str, Any], list[str]]] = [
            (("override",), config.override, anywhere)
        ]
        for name, values in config.strategy_settings.items():
            blocks.append((("strategy_settings", name), values, [*allowed[name], "like", "class"]))
        for scenario, entries in config.scenario_settings.items():
            for name, values in entries.items():
                key = ("scenario_settings", scenario, name)
                blocks.append((key, values, allowed.get(name, training)))
        for under, block, keys in blocks:
            for name in block:
                if name not in keys:
                    raise self._error((*under, name), unknown("key", name, keys))

    def _error(self, key: Key, message: str) -> InputError:
        return blame(self._layers, key, message)


def _one_of(what: str, name: object, known: list[str]) -> str:
    if (plain := plain_name(name)) not in known:
        raise InputError(unknown(what, name, known))
    return plain
