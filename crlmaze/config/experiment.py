"""From layers of configuration to each scenario and strategy's `Job`."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from crlmaze.config.layers import (
    COMMAND_LINE,
    OVERRIDE,
    Block,
    Setting,
    base_layers,
    blocks_in_order,
    is_deliberately_beaten,
    normalised,
    settings_named,
)
from crlmaze.config.parts import LEARNERS, NETWORKS, OPTIMISERS, STRATEGIES, Part
from crlmaze.config.settings import EXTERNAL, MAX_RUNS, Config, Job, Training
from crlmaze.config.sweeps import Sweep, spell_out, swept_keys
from crlmaze.errors import InputError
from crlmaze.inputs import Key, Layer, blame, plain_name, unknown, validate
from crlmaze.wad.description import scenario_files

# The source that errors give for one of a sweep's values.
SWEEP = "a sweep"


class Experiment:
    """A configuration, checked whole when it is made."""

    def __init__(self, layers: Sequence[Layer] = (), base: Sequence[Layer] | None = None) -> None:
        self.base = [normalised(layer) for layer in (base_layers() if base is None else base)]
        self.overlays = [normalised(layer) for layer in layers]
        self._layers = [*self.base, *self.overlays]
        # What the user should be told, though it is no error.
        self.notes: list[str] = []
        self.config = validate(Config, self._layers)
        self.sweeps: dict[str, Sweep] = {}
        self._spell_out_sweeps()
        config = self.config
        runs = len(config.scenarios) * len(config.strategies) * config.seeds
        if runs > MAX_RUNS:
            raise self._error(("seeds",), f"{runs:,} runs is past the limit of {MAX_RUNS:,}")
        self._check_names()
        self._check_keys()
        for scenario in {*config.scenarios, *config.scenario_settings}:
            for strategy in self.known_strategies:
                self._check_job(scenario, strategy)
        self._check_effects()

    @cached_property
    def known_scenarios(self) -> list[str]:
        return list(scenario_files(self.config.maps_dir))

    @cached_property
    def known_strategies(self) -> list[str]:
        return [name for name in self.config.strategy_settings if name not in self.sweeps]

    @cached_property
    def trained_strategies(self) -> list[str]:
        """The chosen ones, without those that were scored outside the workflow."""
        return [name for name in self.config.strategies if name in self.known_strategies]

    def is_given(self, *key: str) -> bool:
        """Whether an overlay or the command line sets this key."""
        return any(
            key[0] in values and all(part in values[key[0]] for part in key[1:])
            for _, values, _ in self.overlays
        )

    def job(self, scenario: str, strategy: str) -> Job:
        scenario = _one_of("scenario", scenario, self.known_scenarios)
        strategy = _one_of("strategy", strategy, self.known_strategies)
        kind = self._lineage(strategy)[0]
        blocks = [layer for _, layer in self._blocks(scenario, strategy)]

        def fields_of(model: Any) -> list[Layer]:
            wanted = model.model_fields
            return [
                Layer(source, {key: values[key] for key in values if key in wanted}, under)
                for source, values, under in blocks
            ]

        options_model = STRATEGIES.load(kind).Settings
        # A missing key is blamed on the last layer, which should be the strategy's own.
        own = Layer(self._layers[-1].source, {}, ("strategy_settings", strategy))
        options = validate(options_model, [*fields_of(options_model), own])
        training = _resolved_training(fields_of(Training))
        return Job(
            scenario=scenario,
            strategy=strategy,
            kind=kind,
            reduced=self.config.reduced,
            training=training,
            options=options.model_dump(mode="json"),
            overrides_updates="updates" in self.config.override,
        )

    def winner(self, name: str, scenario: str, strategy: str) -> Setting:
        """Where the value that a run gets for this key was written."""
        return list(settings_named(name, self._blocks(scenario, strategy)))[-1]

    def _spell_out_sweeps(self) -> None:
        """Put a strategy for each combination in the place of one whose settings hold lists."""
        settings = self.config.strategy_settings
        variants: Sweep = {}
        for name, values in settings.items():
            fields = STRATEGIES.load(self._lineage(name)[0]).Settings.model_fields
            if lists := swept_keys(values, fields | Training.model_fields):
                self.sweeps[name] = spell_out(name, lists, self._layers)
                variants |= {k: {"like": name, **v} for k, v in self.sweeps[name].items()}
        if variants:
            chosen = [v for name in self.config.strategies for v in self.sweeps.get(name, [name])]
            spelled_out = {"strategies": chosen, "strategy_settings": variants}
            self._layers.append(Layer(SWEEP, spelled_out))
            self.config = validate(Config, self._layers)

    def _blocks(self, scenario: str, strategy: str) -> list[Block]:
        keys: list[Key] = [("training",), ("scenario_settings", scenario, "training")]
        for name in self._lineage(strategy)[1]:
            keys += [("strategy_settings", name), ("scenario_settings", scenario, name)]
        return blocks_in_order(self._layers, len(self.base), keys)

    def _lineage(self, strategy: str) -> tuple[str, list[str]]:
        """The strategy's class, and the names whose settings it takes, its own last."""
        lineage, settings = [strategy], self.config.strategy_settings
        while "like" in settings[lineage[0]]:
            others = [name for name in settings if name not in lineage]
            try:
                lineage.insert(0, _one_of("strategy", settings[lineage[0]]["like"], others))
            except InputError as error:
                raise self._error(("strategy_settings", lineage[0], "like"), str(error)) from None
        owner = next((name for name in reversed(lineage) if "class" in settings[name]), lineage[0])
        kind, key = str(settings[owner].get("class", owner)), ("strategy_settings", owner)
        if "class" not in settings[owner] and kind not in STRATEGIES.built_in:
            problem = unknown("strategy", kind, STRATEGIES.built_in)
            raise self._error(key, f"{problem}; a new one needs `like` or `class`")
        own_keys = _loaded(STRATEGIES, kind, self._layers, (*key, "class")).Settings.model_fields
        if clash := own_keys.keys() & {*Training.model_fields, "like", "class"}:
            problem = f"{kind}: the setting {min(clash)!r} is taken; name yours differently"
            raise self._error((*key, "class"), problem)
        return kind, lineage

    def _check_names(self) -> None:
        config = self.config
        if self.is_given("maps_dir") and not config.maps_dir.is_dir():
            raise self._error(("maps_dir",), f"{config.maps_dir} is not a folder")
        for name in config.titles:
            if name not in (
                known := [*self.known_scenarios, *config.strategy_settings]
            ) and not self._is_external(name):
                raise self._error(("titles", name), unknown("name", name, known))
        if "training" in config.strategy_settings:
            raise self._error(("strategy_settings", "training"), "this name is taken")
        scenarios = ("scenario", self.known_scenarios)
        strategies = ("strategy", self.known_strategies)
        entries = ("strategy", ["training", *config.strategy_settings])
        uses: list[tuple[Key, str, tuple[str, list[str]]]] = [
            *((("scenarios",), name, scenarios) for name in config.scenarios),
            *(
                (("strategies",), name, strategies)
                for name in config.strategies
                if not self._is_external(name)
            ),
        ]
        for scenario, names in config.scenario_settings.items():
            uses.append((("scenario_settings", scenario), scenario, scenarios))
            uses += [(("scenario_settings", scenario, name), name, entries) for name in names]
        for key, name, (what, known) in uses:
            if name not in known:
                raise self._error(key, unknown(what, name, known))

    def _is_external(self, strategy: str) -> bool:
        """Whether `Scorer.save` has written results under this name."""
        runs = self.config.results_dir.glob(f"runs/*/{strategy}/seed*/run.json")
        return strategy not in self.known_strategies and any(
            f'"kind": "{EXTERNAL}"' in path.read_text() for path in runs
        )

    def _check_keys(self) -> None:
        config, training = self.config, list(Training.model_fields)
        allowed = {
            name: [*STRATEGIES.load(self._lineage(name)[0]).Settings.model_fields, *training]
            for name in config.strategy_settings
        }
        anywhere = list(dict.fromkeys(key for keys in allowed.values() for key in keys))
        blocks: list[tuple[Key, Mapping[str, Any], list[str]]] = [
            (OVERRIDE, config.override, anywhere)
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

    def _check_job(self, scenario: str, strategy: str) -> None:
        try:
            self.job(scenario, strategy)
        except InputError as error:
            # An override is meant for the chosen strategies. Another may have a key of that name.
            if strategy in self.config.strategies or ": override." not in str(error):
                raise

    def _check_effects(self) -> None:
        """Refuse a value of the user's that no chosen run would get, though it applies."""
        effective: set[Setting] = set()
        lost: dict[Setting, Setting | str] = {}
        for scenario, strategy in product(self.config.scenarios, self.trained_strategies):
            job, blocks = self.job(scenario, strategy), self._blocks(scenario, strategy)
            if STRATEGIES.load(job.kind).needs_papers_network and job.training.network != "paper":
                raise self._error(("strategies",), f"{strategy} works only with network: paper")
            unused = _unused_keys(job.training)
            for name, value in (job.training.model_dump() | job.options).items():
                # Mappings are merged, so none replaces another.
                if isinstance(value, dict) or not (rivals := list(settings_named(name, blocks))):
                    continue
                *losers, winner = rivals
                if name in unused and winner.is_the_users:
                    lost[winner] = unused[name]
                else:
                    effective.add(winner)
                lost |= {
                    each: winner for each in losers if not is_deliberately_beaten(each, winner)
                }
        for setting, cause in lost.items():
            if setting in effective:
                continue
            if isinstance(cause, str):
                raise InputError(f"{setting}: has no effect, since {cause} does not use it")
            problem = f"{setting}: has no effect, since {cause} wins"
            # Trying one's own file under smoke.yaml or quick.yaml is meant to shrink it.
            if (
                self.config.reduced
                and cause.key[:1] == OVERRIDE
                and setting.source not in COMMAND_LINE
            ):
                self.notes.append(problem)
            else:
                raise InputError(f"{problem}; change that one, or set yours under `override`")

    def _error(self, key: Key, message: str) -> InputError:
        return blame(self._layers, key, message)


def _resolved_training(layers: list[Layer]) -> Training:
    """With its parts found, and the learner's own settings checked and filled in."""
    training = validate(Training, layers)
    # The built-in networks and optimisers stay unloaded, since they would bring torch.
    for part in (NETWORKS, OPTIMISERS):
        if (name := getattr(training, part.what)) not in part.built_in:
            _loaded(part, name, layers, (part.what,))
    learner = _loaded(LEARNERS, training.learner, layers, ("learner",))
    given = [
        Layer(source, values.get("learner_settings") or {}, (*under, "learner_settings"))
        for source, values, under in layers
    ]
    settings = validate(learner.Settings, given).model_dump(mode="json")
    return training.model_copy(update={"learner_settings": settings})


def _unused_keys(training: Training) -> dict[str, str]:
    """Training keys that these parts do not read, each with the part to blame."""
    unused = dict.fromkeys(LEARNERS.load(training.learner).unused, f"learner {training.learner}")
    if not training.test_every:
        unused["test_episodes"] = "a run without test_every"
    name = training.network
    if name not in NETWORKS.built_in and (
        "activation" not in inspect.signature(NETWORKS.load(name)).parameters
    ):
        unused["activation"] = f"network {name}"
    return unused


def _loaded(part: Part, name: str, layers: Sequence[Layer], key: Key) -> Any:
    try:
        loaded = part.load(name)
        if part in (STRATEGIES, LEARNERS):
            loaded.check_hooks()
        return loaded
    except InputError as error:
        raise blame(layers, key, str(error)) from None


def _one_of(what: str, name: object, known: list[str]) -> str:
    if (plain := plain_name(name)) not in known:
        raise InputError(unknown(what, name, known))
    return plain
