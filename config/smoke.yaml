# Every rule and strategy in a minute or two, for tests. Nothing is learned.
reduced: true
results_dir: results/smoke
scenarios: [texture]
seeds: 1

evaluation:
  episodes: 2
  refresh_steps: 2

override:
  resolution: 160x120
  instances: 2
  rollout_steps: 4
  updates: 4
  fisher_samples: 2
  fisher_every: 2
  short_window: 1
  long_window: 3
  threshold: 0
