"""Metrics, tables, figures and the report. Imports neither torch nor vizdoom."""
