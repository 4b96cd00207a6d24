"""Train Stable-Baselines3's PPO on a scenario's maps in turn, and score it as the benchmark does.

python examples/ppo.py --scenario texture --out results/runs/texture/sb3_ppo/seed0
snakemake figures --config scenarios=texture strategies=naive,sb3_ppo seeds=1
"""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.scoring import Scorer

parser = argparse.ArgumentParser()
parser.add_argument("--scenario", default="texture")
parser.add_argument("--steps", type=int, default=120_000, help="per map")
parser.add_argument("--instances", type=int, default=20)
parser.add_argument("--episodes", type=int, default=100, help="per cell of the matrix")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", default="results/ppo")
arguments = parser.parse_args()

stream = make_vec_env(
    "crlmaze:CRLMazeStream-v0",
    arguments.instances,
    arguments.seed,
    # Each of these environments counts its own steps.
    env_kwargs={
        "scenario": arguments.scenario,
        "steps_per_map": arguments.steps // arguments.instances,
    },
)
model = PPO("CnnPolicy", stream, n_steps=50, batch_size=100, n_epochs=2, seed=arguments.seed)
scorer = Scorer(arguments.scenario, arguments.seed, arguments.episodes)

for map, steps in enumerate(scorer.task_steps(arguments.steps), 1):
    model.learn(steps, reset_num_timesteps=False)
    row = scorer.score(
        lambda frames: model.predict(frames, deterministic=True)[0], map, batched=True
    )
    print(f"After map {map}: {row}")

stream.close()
scorer.save(arguments.out)
print(f"A = {matrix_metrics(scorer.matrix)['A']:.0f}")
