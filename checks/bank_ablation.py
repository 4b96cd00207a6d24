"""Tests a finished `bank` run's last networks with one part taken away at a time.

    python checks/bank_ablation.py results/runs/texture/bank/seed0

Unless a map comes back, the bank does not affect training, so one run serves every variant.
"""

import sys
from pathlib import Path
from statistics import fmean, stdev

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.protocol import BatchPolicy, play_test_episodes
from crlmaze.envs.stream import EpisodeStream
from crlmaze.runs import records
from crlmaze.runs.checkpoints import load_weights
from crlmaze.strategies.bank import Bank
from crlmaze.strategies.switching import SwitchingPolicy
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

# As for the published runs that docs/bank.md compares it with.
REFRESH_STEPS = 60
TRUNK = ("convolutions.", "linear.")


def main(folder: Path) -> None:
    _, run, evaluation, *_ = records.read_run(folder)
    maps = range(1, run.trained_maps + 1)
    kept = load_weights(run.verify(folder, records.extra_file(maps[-1])))
    networks, cues = [Bank.unpack(network) for network in kept["networks"]], kept["cues"]
    if len(networks) != len(maps):
        sys.exit(f"error: needs one context for each map, and this run has {len(networks)}")
    hardware = choose_hardware(precision=run.training["precision"])
    game = compile_scenario(load_scenario(run.scenario))

    def greedy(network: dict) -> GreedyPolicy:
        return GreedyPolicy(network, run.job().training, hardware)

    def as_the_map_ended(map: int) -> GreedyPolicy:
        policy = greedy(load_weights(run.verify(folder, records.weights_file(map))))
        games = EpisodeStream(batch, [map], run.seed, Purpose.REFRESH)
        policy.refresh_statistics(games, REFRESH_STEPS)
        return policy

    def test(name: str, policies: list[BatchPolicy]) -> None:
        episodes = evaluation.settings["episodes"]
        row = [play_test_episodes(batch, policies[m - 1], m, episodes, run.seed) for m in maps]
        by_episode = [fmean(each) for each in zip(*row, strict=True)]
        mean = f"{fmean(by_episode):.0f} ± {stdev(by_episode) / episodes**0.5:.0f}"
        print(
            "|", " | ".join([name, *(f"{fmean(cell):.0f}" for cell in row), mean]), "|", flush=True
        )

    last_trunk = {name: value for name, value in networks[-1].items() if name.startswith(TRUNK)}
    stored = [greedy(network) for network in networks]
    sharing = [greedy(network | last_trunk) for network in networks]
    with Batch(game, run.training["instances"], run.training["resolution"]) as batch:
        test("Told the map", list(stored))
        test("Told the map, no averaging or packing", [as_the_map_ended(map) for map in maps])
        test("One trunk for all", [SwitchingPolicy(batch, sharing, Bank.chooser, cues)] * len(maps))
        test("The last network alone", stored[-1:] * len(maps))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
