# The walls change.
maps:
  - wall: RROCK11
  - wall: RROCK19
  - wall: RROCK13
