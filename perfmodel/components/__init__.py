"""Pure equations of hardware parts, a file each. Times are in ns and rates in GB/s, which is bytes per ns."""
