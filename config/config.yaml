# The paper's experiment. README.md in this folder lists every key.

scenarios: [light, texture, object, all]
strategies: [naive, sup, static, unsup, multienv]
# A count. Seeds move one scenario's A by several hundred, so compare on three at the least.
seeds: 10
first_seed: 0

results_dir: results
maps_dir: maps
# auto (CUDA if there is one, else CPU), cpu, cuda or cuda:N
device: auto
# The most that an interruption costs a run. A checkpoint takes about 0.2 s to write.
checkpoint_seconds: 45
# Marks every table and figure, and keeps such runs from replacing full ones.
reduced: false
# Whether published runs of equal settings stand in for training. auto: when `strategies` has one
# that is not published, so that a comparison costs only the new runs.
use_published: auto
# What tables and figures call a strategy or a scenario, where that is not its name.
titles:
  naive: CRL-Naive
  sup: CRL-Sup
  static: CRL-Static
  unsup: CRL-Unsup
  multienv: Multienv
  bank: Bank
  bank_shapes: Bank with shapes
  online_ewc: Online EWC
  l2: L2
  mas: MAS
  replay: Replay
  si: SI
  agem: A-GEM
  packnet: PackNet
  redo: ReDo
  scratch: From scratch
  light: Light
  texture: Texture
  object: Object
  all: All
  drift: Drift

# A run's settings are laid over each other in this order: training, the scenario's training,
# strategy_settings, the scenario's entry for the strategy, override. So Table 5, at the end of
# this file, wins over the values here. All that another file or --config sets wins over this file.
training:
  instances: 20
  # Table 5's "episode size": the steps that each instance takes per update.
  rollout_steps: 20
  # Table 5's "train episodes": updates per map, and in all for multienv.
  updates: 300
  learning_rate: 2e-4
  discount: 0.99
  reward_scale: 0.01
  # The share of steps at which all instances act at random.
  exploration: 0.1
  # The weight, in the loss, of the sum of the parameter tensors' L2 norms.
  norm_penalty: 1e-5
  # selu is what produced the paper's tables; its text says relu.
  activation: selu
  # 160x120 is quicker, but it is not the paper's experiment.
  resolution: 320x240
  # auto (bf16 where the processor has it), bf16 or fp32
  precision: auto
  # Each is a built-in name or FILE.py:CLASS; see docs/own-method.md.
  network: paper
  learner: a2c
  optimiser: adam
  # Above 0, tests use a moving average of the weights, of which each update keeps this share.
  weight_averaging: 0
  # Continual evaluation: every so many updates (0: never), test so many episodes on each map.
  test_every: 0
  test_episodes: 20

evaluation:
  episodes: 100
  # Forward-only steps, on the map just trained, that re-estimate batch norm's statistics. Objects
  # accumulate during an episode, so anything short of a whole one misleads.
  refresh_steps: episode
  # whole, sampled (three cells a map), or auto: whole up to ten maps.
  matrix: auto

strategy_settings:
  naive: {}
  sup:
    strength: 5e6
    # rollout_gradient is what Table 5's strengths are scaled to; per_sample is the Fisher diagonal.
    importance: rollout_gradient
    fisher_samples: 60
    fisher_clip: 10e-7
    # all follows the paper; first is what the authors' code applies.
    terms: all
  static:
    strength: 5e6
    importance: rollout_gradient
    fisher_samples: 60
    fisher_clip: 10e-7
    fisher_every: 100
    terms: all
  unsup:
    # The paper's alpha and eta.
    strength: 5e6
    threshold: -50
    short_window: 6
    long_window: 50
    importance: rollout_gradient
    fisher_samples: 60
    fisher_clip: 10e-7
    fisher_every: 100
    terms: all
  multienv:
    updates: 600
  # Ours, with one setting for all scenarios; see docs/bank.md. Add it to `strategies` to run it.
  bank:
    contexts: 12
    # Behaviour alone has moved this to 0.005, and the paper's mildest change moves it to 0.03.
    novelty: 0.012
    signature_updates: 50
    averaging: 0.9
    # Enough rollouts to span an episode, through which the maze fills with objects.
    store_every: 13
  # For long streams, and for changes that bring no new colour.
  bank_shapes:
    like: bank
    contexts: 28
    rank: 32
    # Behaviour alone has moved this to 0.017, and drift_twin's mildest change moves it to 0.024.
    shape_novelty: 0.02
    auditions: 12
  # Baselines beyond the paper. Add them to `strategies` to run them. None has been tuned.
  online_ewc:
    strength: 5e6
    decay: 0.9
    importance: rollout_gradient
    fisher_samples: 60
    fisher_clip: 10e-7
  l2:
    # About sup's mean stiffness: its strength times its mean importance.
    pull: 0.25
  mas:
    pull: 1
    samples: 20
  replay:
    # Both count single instances' rollouts. One of 20 steps takes 1.2 MB.
    capacity: 200
    replayed: 10
    policy_cloning: 1
    value_cloning: 0.5
  si:
    pull: 0.1
    damping: 1e-3
  agem:
    # Single instances' rollouts that are replayed at each step.
    replayed: 5
  packnet:
    # The share of its free weights that each map keeps.
    keep: 0.3
    # Updates into a map. The rest of the map retrains the weights that are left.
    prune_after: 200
  redo:
    every: 50
    dormant_below: 0.025
  # Learns each map anew. Add it to `strategies` for forward transfer and normalised scores.
  scratch: {}

# Table 5, its numbers read literally: 10e7 is 1e8.
scenario_settings:
  light:
    training: {updates: 300, rollout_steps: 20, learning_rate: 9e-5}
    naive: {learning_rate: 6e-5}
    sup: {strength: 10e7, fisher_samples: 100}
    static: {strength: 10e5, fisher_samples: 100, fisher_every: 100}
    unsup: {strength: 10e7, threshold: -80, fisher_samples: 100, fisher_every: 100}
    multienv: {learning_rate: 6e-5, updates: 600}
  texture:
    training: {updates: 300, rollout_steps: 20, learning_rate: 2e-4}
    naive: {learning_rate: 9e-5}
    sup: {strength: 5e6}
    static: {strength: 5e6, fisher_every: 100}
    unsup: {strength: 5e6, threshold: -50, fisher_every: 100}
    multienv: {learning_rate: 9e-5, updates: 600}
  object:
    training: {updates: 500, rollout_steps: 20, learning_rate: 2e-4}
    naive: {learning_rate: 9e-5}
    sup: {strength: 3e6}
    static: {strength: 3e6, fisher_every: 100}
    unsup: {strength: 3e6, threshold: -60, fisher_every: 100}
    multienv: {updates: 2600}
  all:
    training: {updates: 500, rollout_steps: 40, learning_rate: 2e-4}
    naive: {learning_rate: 9e-5}
    sup: {strength: 7e6}
    static: {strength: 3e6, fisher_every: 166}
    unsup: {strength: 1e6, threshold: -100, fisher_every: 166}
    multienv: {updates: 2600}
  # Not in the paper. Scenarios with no entry here take the values above, which are Texture's.
  gradual:
    training: {updates: 90}
  # Their tasks have their own updates. PackNet must prune within the shortest, and last for twenty.
  drift: &drift
    multienv: {updates: 3000}
    packnet: {keep: 0.12, prune_after: 70}
  drift_twin: *drift

# Wins over everything above, in every run that has the key.
override: {}
