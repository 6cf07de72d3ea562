"""Questions put to the model: gradients for `explain`, `vmap` for `sweep`."""
