scenarios: [tiny]
strategies: [unsup, bank, mine]
seeds: 1
evaluation: {episodes: 2}
strategy_settings:
  mine: {like: sup, class: "mine.py:Shrinking"}
override: {resolution: 160x120, instances: 2, rollout_steps: 4, updates: 4, fisher_samples: 2, fisher_every: 2}
