"""Traffic on a chip's NoC: bursts, lists of flows, recorded traces, and patterns in closed form."""
