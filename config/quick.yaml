# The real pipeline on a reduced grid: enough to see learning and forgetting, not to cite.
reduced: true
results_dir: results/quick
scenarios: [texture]
strategies: [naive, sup]
seeds: 1

evaluation:
  episodes: 20

override:
  resolution: 160x120
  updates: 150
  learning_rate: 2e-4
