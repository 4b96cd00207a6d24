# Light, walls and objects change together. Unlike `light`, this starts bright.
maps:
  - light: 255
    wall: RROCK11
    objects: {column: {look: green_column}, lantern: {look: blue_torch}}
  - light: 160
    wall: RROCK19
    objects: {column: {look: red_column}, lantern: {look: short_torch_a}}
  - light: 106
    wall: RROCK13
    objects: {column: {look: yellow_column}, lantern: {look: short_torch_c}}
