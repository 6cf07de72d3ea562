"""What every layer uses: errors, declared fields, safe numerics, number formats, and the records of fits."""
