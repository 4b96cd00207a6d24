# An equal budget for each baseline: three values of its main setting, on two development seeds.
scenarios: [texture]
strategies: [online_ewc, l2, mas, replay, si, agem, packnet, redo]
first_seed: 100
seeds: 2
results_dir: results/tuning

evaluation:
  episodes: 40

strategy_settings:
  online_ewc: {strength: [5e5, 5e6, 5e7]}
  l2: {pull: [0.025, 0.25, 2.5]}
  mas: {pull: [0.1, 1, 10]}
  replay: {policy_cloning: [0.1, 1, 10]}
  si: {pull: [0.01, 0.1, 1]}
  agem: {replayed: [2, 5, 20]}
  packnet: {keep: [0.15, 0.3, 0.5]}
  redo: {dormant_below: [0.025, 0.1, 0.3]}
