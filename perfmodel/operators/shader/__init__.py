"""A shader's code as data, and the analysis of its dependencies, which holds for any hardware."""
