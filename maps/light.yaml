# The light changes. This order, dark first, is the one that fits the paper's Table 2.
maps:
  - light: 106
  - light: 255
  - light: 160
