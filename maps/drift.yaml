# Twenty tasks of uneven length, 1.2 million steps in all. Report on this one, and develop on its
# twin, which differs only in its seed.
looks:
  pillar: {sprite: COL1, scale: 0.6}
  barrel: {sprite: BAR1, scale: 0.8}
  armour: {sprite: ARM1, scale: 0.9}
  tree: {sprite: TRE2, scale: 0.3}
  candelabra: {sprite: CBRA, scale: 0.6}
every_map:
  objects: {column: {colour: "#00c000"}, lantern: {colour: "#0000ff"}}
# The first task starts from nothing, so it takes longest.
maps:
  - updates: 300
generate:
  seed: 1
  tasks: 19
  updates: [100, 100, 100, 110, 110, 120, 120, 130, 130, 140, 140, 150, 150, 160, 170, 180, 190, 200, 200]
  changes:
    # These bring new colours.
    - wall: &walls [RROCK19, RROCK13, STONE2, BRICK7, WOOD1, GRAY1, BROWN1, METAL2, TANROCK5]
    - {wall: *walls, floor: [FLAT5_2, FLAT1, FLOOR7_1, FLAT10, FLOOR0_3]}
    - objects:
        column: {colour: &colours ["#00c000", "#0000ff", "#e00000", "#ffe000", "#e000e0"]}
        lantern: {colour: *colours}
    # These bring none. No shape is good on one map and bad on another, or two maps could look alike
    # and call for opposite play.
    - swap: [objects.column.colour, objects.lantern.colour]
    - swap: [wall, floor]
    - swap: [wall, ceiling]
    - objects:
        column: {look: [green_column, pillar, barrel, armour]}
        lantern: {look: [blue_torch, short_torch_a, tree, candelabra]}
    - return
    - return
