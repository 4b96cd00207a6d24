"""Continual learning strategies, one file each, behind `base.Strategy`."""
