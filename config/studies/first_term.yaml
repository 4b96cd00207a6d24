# CRL-Static: penalising the first consolidation alone, as the authors' code does, against
# penalising all of them, as the paper says.
strategies: [static, static_first_term]
seeds: 3

strategy_settings:
  static_first_term: {like: static, terms: first}
