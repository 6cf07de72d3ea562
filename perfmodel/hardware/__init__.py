"""Chips: components joined into one pytree, with presets and software profiles as TOML files."""
