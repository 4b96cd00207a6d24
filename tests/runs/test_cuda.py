"""Every strategy, network and learner on a real GPU: trained, interrupted, resumed and tested."""

import pytest
import torch
from conftest import TINY, seeded_network, smoke

from crlmaze.agent.fast.trunk import Trunk
from crlmaze.agent.hardware import choose_hardware
from crlmaze.config.parts import STRATEGIES
from crlmaze.runs.evaluate import evaluate
from crlmaze.runs.loop import Trainer
from crlmaze.runs.train import train
from crlmaze.wad.build import compile_scenario

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

SETTINGS = {"samples": 2, "replayed": 2, "prune_after": 2, "every": 2, "store_every": 2}


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        *((name, {}) for name in STRATEGIES.built_in if name != "sup_same_start"),
        (
            "sup",
            {"importance": "per_sample", "precision": "fp32", "test_every": 5, "test_episodes": 2},
        ),
        ("bank_shapes", {}),
        ("packnet", {"weight_averaging": 0.5}),
        ("replay", {"learner": "ppo"}),
        ("replay", {"network": "impala"}),
        ("mas", {"network": "impala", "learner": "ppo"}),
    ],
    ids=str,
)
def test_a_whole_run(name, parts, scenario, tmp_path, monkeypatch, capsys):
    experiment, maze = smoke(override=SETTINGS | parts), compile_scenario(scenario(TINY))
    job = experiment.job("texture", name)
    hardware, update = choose_hardware("cuda", job.training.precision, 2), Trainer._update

    def interrupted(trainer):
        if trainer.learner.updates == trainer.total_updates - 2:
            raise KeyboardInterrupt
        return update(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_update", interrupted)
        train(job, maze, 0, tmp_path, hardware, checkpoint_seconds=0)
    train(job, maze, 0, tmp_path, hardware, checkpoint_seconds=99)
    stored = evaluate(tmp_path, job, maze, experiment.config.evaluation, hardware)
    assert "Resuming" in capsys.readouterr().out
    assert stored.run.device.startswith("cuda") and stored.evaluation.device.startswith("cuda")


@torch.no_grad()
def test_the_trunk_follows_the_weights_and_the_frames():
    network = seeded_network("selu", 0).cuda()
    trunk, generator = Trunk(network, choose_hardware("cuda", "fp32", 2)), torch.manual_seed(0)
    found, expected = [], []
    for count, moves in [(4, False), (4, False), (3, False), (4, True)]:
        for parameter in network.parameters():
            parameter.mul_(1.1)
            parameter.data = parameter.clone() if moves else parameter.data
        frames = torch.randint(256, (count, 120, 160, 3), dtype=torch.uint8, generator=generator)
        trunk.reload()
        found.append(trunk.run(frames).features)
        expected.append(network.linear(network.convolve(frames.cuda())))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
