episode_tics: 40
maps:
  - wall: RROCK11
  - {wall: RROCK19, objects: {column: {look: red_column}}}
