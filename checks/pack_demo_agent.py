"""Make the small agent that `crlmaze record` films when it is given no run, and print its score.

python checks/pack_demo_agent.py results/runs/texture/sup/seed0
"""

import sys
from pathlib import Path
from statistics import fmean

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.envs.stream import EpisodeStream
from crlmaze.runs.checkpoints import Snapshot, save_plain
from crlmaze.runs.film import DEMO_AGENT
from crlmaze.runs.records import RunRecord
from crlmaze.strategies.bank.packing import pack, unpack
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

MAP = 1


def main(folder: Path) -> None:
    run = RunRecord.read(folder)
    training, game = run.job().training, compile_scenario(load_scenario(run.scenario))
    packed = pack(Snapshot.load(folder, run, MAP).weights)
    policy = GreedyPolicy(unpack(packed), training, choose_hardware("cpu"))
    with Batch(game, training.instances) as batch:
        games = EpisodeStream(batch, [MAP], run.seed, Purpose.REFRESH)
        policy.refresh_statistics(games, game.scenario.episode_steps)
        print(f"Mean return: {fmean(play_test_episodes(batch, policy, MAP, 40, run.seed)):.0f}")
    network = packed | dict(policy.network.named_buffers())
    save_plain(DEMO_AGENT, {"scenario": run.scenario, "map": MAP, "network": network})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
