import re
from datetime import date
from pathlib import Path

import pytest
from conftest import SMOKE, edit

from crlmaze.config import Experiment
from crlmaze.errors import InputError
from crlmaze.inputs import Layer, parse_yaml, read_yaml
from crlmaze.runs.progress import training_steps
from crlmaze.wad.description import load_scenario

STRATEGIES = ["naive", "sup", "static", "unsup", "multienv"]
# Learning rates by strategy; rollout; updates, and Multienv's; strengths; eta; frequency; samples.
TABLE_5 = {
    "light": ([6e-5, 9e-5, 9e-5, 9e-5, 6e-5], 20, 300, 600, [1e8, 1e6, 1e8], -80, 100, 100),
    "texture": ([9e-5, 2e-4, 2e-4, 2e-4, 9e-5], 20, 300, 600, [5e6, 5e6, 5e6], -50, 100, 60),
    "object": ([9e-5, 2e-4, 2e-4, 2e-4, 2e-4], 20, 500, 2600, [3e6, 3e6, 3e6], -60, 100, 60),
    "all": ([9e-5, 2e-4, 2e-4, 2e-4, 2e-4], 40, 500, 2600, [7e6, 3e6, 1e6], -100, 166, 60),
}


def experiment(text):
    return Experiment([parse_yaml(text, "mine.yaml")])


@pytest.mark.parametrize("scenario", TABLE_5)
def test_the_defaults_are_table_5(scenario):
    rates, rollout, updates, joint_updates, strengths, eta, every, samples = TABLE_5[scenario]
    paper = Experiment()
    jobs = [paper.job(scenario, strategy) for strategy in STRATEGIES]
    assert [job.training.learning_rate for job in jobs] == rates
    assert [job.training.updates for job in jobs] == [updates] * 4 + [joint_updates]
    assert {
        (j.training.instances, j.training.rollout_steps, j.training.discount) for j in jobs
    } == {(20, rollout, 0.99)}
    sup, static, unsup = ewc = [job.options for job in jobs[1:4]]
    assert [options["strength"] for options in ewc] == strengths
    assert {(options["fisher_samples"], options["fisher_clip"]) for options in ewc} == {
        (samples, 1e-6)
    }
    assert "fisher_every" not in sup and static["fisher_every"] == unsup["fisher_every"] == every
    assert [unsup[key] for key in ("threshold", "short_window", "long_window")] == [eta, 6, 50]


def test_the_grid_is_137_million_training_steps():
    paper = Experiment()
    steps = sum(
        training_steps(paper.job(s, t), load_scenario(s)) for s in TABLE_5 for t in STRATEGIES
    )
    assert (steps * paper.config.seeds, paper.config.evaluation.episodes) == (136_800_000, 100)


def test_values_as_people_type_them():
    typed = experiment(
        "\ufeffscenarios: Light, TEXTURE,light\r\nstrategies: [CRL-Sup]\r\nreduced: 'false'\r\n"
        "override:\r\nscenario_settings: {Light: {CRL-Sup: {learning_rate: 1e-4, updates: 1e2}}}"
    )
    job = typed.job("Light", "CRL-Sup")
    assert (typed.config.scenarios, typed.config.strategies) == (["light", "texture"], ["sup"])
    assert (job.training.learning_rate, job.training.updates, job.options["strength"]) == (
        1e-4,
        100,
        1e8,
    )
    assert job.reduced is False


def test_a_sweep_inherits_each_scenarios_settings():
    sweep = experiment(
        "strategy_settings: {weak: {like: sup, strength: 1}, slow: {like: weak, updates: 7}}"
    )
    slow = sweep.job("light", "slow")
    assert (slow.kind, slow.training.updates, slow.training.learning_rate) == ("sup", 7, 9e-5)
    assert slow.options == sweep.job("light", "sup").options | {"strength": 1}


def test_what_an_overlay_sets_wins_over_table_5():
    mine = experiment(
        "training: {updates: 5, learning_rate: 1e-3}\nstrategy_settings: {sup: {strength: 1}}"
    )
    for scenario in TABLE_5:
        jobs = [mine.job(scenario, strategy) for strategy in STRATEGIES]
        assert {(job.training.updates, job.training.learning_rate) for job in jobs} == {(5, 1e-3)}
        assert jobs[1].options["strength"] == 1 and jobs[2].options["strength"] > 1


def test_an_overlays_own_exceptions_win_over_its_general_values():
    mine = experiment(
        "{scenarios: light, training: {updates: 5},"
        " scenario_settings: {light: {training: {updates: 6}}}}"
    )
    assert [mine.job(scenario, "sup").training.updates for scenario in ("light", "all")] == [6, 5]


def test_an_edit_of_config_yaml_that_table_5_would_shadow_is_refused(working_copy):
    edit("config/config.yaml", "  learning_rate: 2e-4\n", "  learning_rate: 1e-3\n")
    with pytest.raises(
        InputError, match=r"config.yaml: training.learning_rate: has no effect.*`override`"
    ):
        Experiment()
    assert experiment("scenarios: tiny").job("tiny", "sup").training.learning_rate == 1e-3


def test_a_reduced_files_override_shrinks_a_users_file_but_never_the_command_line():
    layers = [read_yaml(SMOKE), parse_yaml("training: {updates: 70}", "mine.yaml")]
    assert Experiment(layers).notes == [
        f"mine.yaml: training.updates: has no effect, since {SMOKE}: override.updates wins"
    ]
    with pytest.raises(InputError, match="has no effect"):
        Experiment([layers[0], layers[1]._replace(source="--config")])


def test_an_override_need_suit_only_the_chosen_strategies():
    assert experiment("{strategies: sup, override: {keep: 5}}").config.override == {"keep": 5}
    with pytest.raises(InputError, match=r"override\.keep"):
        experiment("{strategies: packnet, override: {keep: 5}}")


def test_ordinary_files_are_accepted(tmp_path, cli):
    assert experiment("results_dir: 2027-01-05").config.results_dir == Path("2027-01-05")
    assert (
        Experiment([Layer("--config", {"results_dir": date(2027, 1, 5)})]).config.results_dir.name
        == "2027-01-05"
    )
    (tmp_path / "comments.yaml").write_text("# seeds: 3\n")
    assert "of 200 runs" in cli("status", "--config", tmp_path / "comments.yaml")


def test_arguments_for_a_class_as_snakemake_passes_them():
    given = {"optimiser_settings": {"eps": "1e-5", "amsgrad": "True", "betas": ["0.5", "0.9"]}}
    training = Experiment([Layer("--config", {"override": given})]).job("all", "sup").training
    assert training.optimiser_settings == {"eps": 1e-5, "amsgrad": True, "betas": [0.5, 0.9]}


def test_lists_make_a_sweep():
    mine = experiment(
        "{strategies: [s, naive],"
        " strategy_settings: {s: {like: sup, strength: [1e5, 3], terms: [all, first]}}}"
    )
    names = [f"s.strength-{x}.terms-{y}" for x in (100000, 3) for y in ("all", "first")]
    assert mine.config.strategies == [*names, "naive"] and list(mine.sweeps["s"]) == names
    sup = mine.job("light", "sup").options
    assert mine.job("light", names[3]).options == sup | {"strength": 3, "terms": "first"}
    swept = experiment("strategy_settings: {sup: {learning_rate: [1e-4, 1e-3]}}")
    assert swept.job("all", "sup.learning_rate-0.001").training.learning_rate == 1e-3


@pytest.mark.parametrize(
    ("base", "method", "message"),
    [
        ("Strategy", "before_map_change", "would never be called; derive from Supervised"),
        ("Strategy", "chooser", "derive from Switching"),
        ("Strategy", "after_updates", "did you mean after_update?"),
        ("Strategy", "on_task_end", "the hooks are"),
        ("Joint, Supervised", "before_map_change", "maps never change"),
    ],
)
def test_a_hook_that_would_never_be_called_is_refused(tmp_path, base, method, message):
    text = f"from crlmaze.strategies.base import *\nclass A({base}):\n    def {method}(self): ...\n"
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        experiment(f"strategy_settings: {{a: {{class: '{tmp_path}/mine.py:A'}}}}")


def test_a_helper_may_have_any_name(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from crlmaze.strategies.base import *\nclass A(Strategy):\n"
        "    def on_alarm(self): ...\n    def after_update(self, rollout): self.on_alarm()\n"
    )
    assert experiment(f"strategy_settings: {{a: {{class: '{tmp_path}/mine.py:A'}}}}").job(
        "all", "a"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 3", "seed: unknown key 'seed'; did you mean 'seeds'?"),
        ("seeds: -1", "seeds: should be greater than or equal to 1, got -1"),
        ("seeds: 2.5", "seeds: should be a valid integer"),
        ("seeds: 40000", "seeds: 800,000 runs is past the limit of 50,000"),
        ("scenarios: []", "at least 1 item"),
        ("scenarios: ligth", "scenarios: unknown scenario 'ligth'; did you mean 'light'?"),
        ("strategies: [sup, ewc]", "strategies: unknown strategy 'ewc'; allowed: naive, sup,"),
        ("strategies: ['a; rm -r b']", "is not a name"),
        ("results_dir:", "results_dir: must be a folder"),
        ("results_dir: a{b}", "results_dir: must be a folder"),
        ("device: gpu", "device: allowed: auto, cpu, cuda or cuda:N"),
        ("training: {instances: 9999}", "training.instances: should be less than or equal to 256"),
        ("training: {learning_rate: .nan}", "training.learning_rate: should be a finite number"),
        ("training: {learning_rate: '0,001'}", "training.learning_rate: should be a valid number"),
        ("training: 3", "training: should be a valid dictionary"),
        ("override: {strenght: 1}", "override.strenght: unknown key 'strenght'; did you mean"),
        ("override: {activation: tanh}", "override.activation: should be 'selu' or 'relu'"),
        ("override: {short_window: 99}", "override.short_window: must be below long_window"),
        (
            "scenario_settings: {light: {sup: {strength: -1}}}",
            "scenario_settings.light.sup.strength",
        ),
        ("scenario_settings: {light: {naive: {strength: 1}}}", "light.naive.strength: unknown key"),
        ("scenario_settings: {lite: {}}", "scenario_settings.lite: unknown scenario"),
        ("strategy_settings: {supp: {strength: 1}}", "did you mean 'sup'?"),
        ("strategy_settings: {a: {like: b}, b: {like: a}}", "like: unknown strategy"),
        ("strategy_settings: {a: {class: 'none.py:A'}}", "a.class: none.py: no such file"),
        ("training: {test_episodes: 5}", "a run without test_every does not use it"),
        ("maps_dir: mpas", "maps_dir: mpas is not a folder"),
        ("titles: {supp: Sup}", "titles.supp: unknown name 'supp'; did you mean 'sup'?"),
        ("evaluation: {refresh_steps: all}", "allowed: episode, or 0 to 100,000"),
        ("scenario_settings: {Light: {}, light: {}}", "'light' appears twice"),
        ("titles: {on: a, yes: b}", "the key 'yes' appears twice"),
        (
            "training: {network: resnet}",
            "unknown network 'resnet'; allowed: paper, impala, or FILE",
        ),
        ("training: {learner_settings: {epochs: 2}}", "learner_settings.epochs: unknown key"),
        ("training: {learner: ppo, exploration: 0.3}", "learner ppo does not use it"),
        ("{strategies: bank, training: {network: impala}}", "bank works only with network: paper"),
        ("{training: {updates: 5}, override: {updates: 6}}", "training.updates: has no effect"),
        ("strategy_settings: {sup: {strength: [1, 1.0]}}", "two values of this sweep are the same"),
        ("strategy_settings: {sup: {strength: []}}", "a sweep needs 1 to 1,000 combinations"),
        ("strategy_settings: {a: {class: l2}}", "strategy_settings.a.pull: is required"),
    ],
)
def test_a_bad_setting_gets_one_line_with_file_and_key(text, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        experiment(text)
    assert str(caught.value).startswith("mine.yaml: ") and "\n" not in str(caught.value)


def test_a_fault_in_a_users_strategy_names_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\nimport nothing_like_this\n")
    with pytest.raises(InputError, match=r"mine.py: line 2: ModuleNotFoundError"):
        experiment(f"strategy_settings: {{a: {{class: '{tmp_path}/mine.py:A'}}}}")
