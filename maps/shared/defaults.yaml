# What every scenario starts from. docs/own-scenario.md explains the keys.

episode_tics: 1000
tics_per_action: 4

every_map:
  maze: crlmaze
  height: 184
  light: 255
  wall: RROCK11
  floor: CEMENT9
  ceiling: GRNLITE1
  tic_reward: -1
  forward_reward: 0.7
  objects:
    # `every` is the number of tics between new objects.
    column: {look: green_column, reward: 100, initial: 75, every: 3}
    lantern: {look: blue_torch, reward: -200, initial: 50, every: 6}

looks:
  green_column: {sprite: COL2, frames: A, scale: 0.6}
  red_column: {sprite: COL4, frames: A, scale: 0.6}
  # Stands in for COL7 A, which Freedoom lacks.
  yellow_column: {sprite: COL1, frames: A, scale: 0.6, recolour: ["112:127=160:167"]}
  blue_torch: {sprite: TBLU, frames: ABCDCB, tics: 5, scale: 0.4}
  # Stands in for SMBT F, which Freedoom lacks.
  short_torch_a: {sprite: SMBT, frames: A, scale: 0.5}
  short_torch_c: {sprite: SMBT, frames: C, scale: 0.5}
