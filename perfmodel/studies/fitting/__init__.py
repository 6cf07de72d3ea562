"""The parts of `calibrate`: unknowns, loss, optimiser, folds, uncertainty, and the chips that result."""
