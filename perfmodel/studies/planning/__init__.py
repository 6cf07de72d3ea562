"""Capacity plans for serving, as exact searches of studies."""
