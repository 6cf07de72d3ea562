"""`optimize --exact`: the best of a whole grid, by branch and bound."""
