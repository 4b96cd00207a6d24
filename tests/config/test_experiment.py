import re

import pytest

from crlmaze.analysis.data import load_results
from crlmaze.config import Experiment
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.grid.plan import Plan
from crlmaze.inputs import parse_yaml
from crlmaze.runs.identity import code_digest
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


def test_a_slice_resolves_to_the_same_job():
    whole = experiment("override: {strength: 3, instances: 4}")
    job = whole.job("all", "unsup")
    layer = parse_yaml(str(whole.slice(job, "cpu")), "slice")
    assert Experiment([layer], base=False).job("all", "unsup") == job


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


def test_code_is_hashed_without_comments_docstrings_or_layout(tmp_path):
    texts = [
        "def f(x):\n    return x + 1",
        '"""A."""\n# b\ndef f( x ):\n  "c"\n  return (x+1)',
        "def f(x):\n    return x + 2",
    ]
    paths = [tmp_path / f"{index}.py" for index in range(3)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    plain, commented, changed = map(code_digest, paths)
    assert plain == commented != changed


def test_new_runs_can_be_pooled_with_the_published_ones():
    plan = Plan(Experiment())
    published = load_results(SHIPPED / "results/published").stored
    assert all(plan.settings_match(run, evaluation) for _, run, evaluation in published)
