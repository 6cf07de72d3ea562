"""Readers and writers. What comes from a user is checked here, before it reaches the model."""
