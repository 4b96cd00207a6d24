# Generated mazes of a quarter, one and four times the paper's area, with objects to match.
maps:
  - maze: {size: 928, seed: 1}
    objects: {column: {initial: 19, every: 12}, lantern: {initial: 12, every: 24}}
  - maze: {size: 1856, seed: 2}
  - maze: {size: 3712, seed: 3}
    # Objects cannot come faster than one a tic, so more are there from the start.
    objects: {column: {initial: 466, every: 1}, lantern: {initial: 283, every: 2}}
