# Trains on Texture's maps. Tests also on maps that change one thing each, and then all four.
maps:
  - wall: RROCK11
  - wall: RROCK19
  - wall: RROCK13
  - {test_only: true, wall: BRICK7}
  - {test_only: true, floor: FLAT5_2}
  - {test_only: true, ceiling: CEIL5_1}
  - {test_only: true, light: 176}
  - {test_only: true, wall: BRICK7, floor: FLAT5_2, ceiling: CEIL5_1, light: 176}
