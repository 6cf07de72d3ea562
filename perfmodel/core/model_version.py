"""The version of the model's equations, which fits and result folders record."""

MODEL_VERSION = 4
"""Raise it when a change to the equations makes stored fits and results give other numbers."""
UNSTATED_MODEL_VERSION = 1
"""Of a file that states none."""
