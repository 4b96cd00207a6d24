# The objects' shapes and colours change.
maps:
  - objects: {column: {look: green_column}, lantern: {look: blue_torch}}
  - objects: {column: {look: red_column}, lantern: {look: short_torch_a}}
  - objects: {column: {look: yellow_column}, lantern: {look: short_torch_c}}
