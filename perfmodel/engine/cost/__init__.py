"""The cost function: the only code that turns work on a machine's resources into durations and energies."""
