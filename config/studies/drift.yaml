# The field's baselines and ours on the long stream. All are tested with averaged weights, as Bank is.
scenarios: [drift]
strategies: [naive, unsup, online_ewc, replay, packnet, bank_shapes]
seeds: 3
results_dir: results/drift

strategy_settings:
  naive: &averaged {weight_averaging: 0.9}
  unsup: *averaged
  online_ewc: *averaged
  replay: *averaged
  packnet: *averaged
