"""Process nodes, memory standards and packages, as data that all chips share."""
