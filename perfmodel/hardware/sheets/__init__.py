"""Makes a whole chip from the few figures of a data sheet."""
