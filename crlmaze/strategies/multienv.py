from crlmaze.strategies.base import Joint


class Multienv(Joint):
    """The upper bound: train on all maps at once."""
