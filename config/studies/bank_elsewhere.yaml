# Our strategy, unchanged, where the light fades by small steps and where maps come back.
scenarios: [gradual, revisit]
strategies: [bank]
seeds: 1
results_dir: results/bank_elsewhere

# Gradual's matrix has 100 cells.
evaluation:
  episodes: 20
