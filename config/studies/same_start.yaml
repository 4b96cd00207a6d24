# Texture, CRL-Sup: every run starts from the same weights, as in the authors' code. Compare the
# spread over seeds with that of `sup`, whose runs start from independent weights.
scenarios: [texture]
strategies: [sup, sup_same_start]
seeds: 3

strategy_settings:
  sup_same_start: {like: sup, class: sup_same_start}
