from crlmaze.strategies.base import Strategy


class Naive(Strategy):
    """CRL-Naive: keep training, whatever happens."""
