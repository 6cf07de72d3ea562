"""Turn third parties' tables into ones that a recipe can read."""
