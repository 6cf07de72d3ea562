"""Servers of language models. They stand above the engine, which they ask for the times of steps."""
