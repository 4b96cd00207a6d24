"""The settings' schema, and how layers of them combine."""

from crlmaze.config.experiment import Experiment

__all__ = ["Experiment"]
