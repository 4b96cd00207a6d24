# Texture's maps, and then the first two again.
maps:
  - wall: RROCK11
  - wall: RROCK19
  - wall: RROCK13
  - wall: RROCK11
  - wall: RROCK19
