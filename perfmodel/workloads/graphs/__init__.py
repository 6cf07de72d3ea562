"""Whole neural networks, and single convolutions."""
