# The light fades in many small steps, none of them an obvious change.
maps:
  - light: 255
  - light: 240
  - light: 225
  - light: 210
  - light: 195
  - light: 180
  - light: 165
  - light: 150
  - light: 135
  - light: 120
