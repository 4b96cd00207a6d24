# Bank's development run. Results to report come from drift.yaml.
scenarios: [drift_twin]
strategies: [bank_shapes]
first_seed: 100
seeds: 1
results_dir: results/drift_twin

evaluation:
  episodes: 20
