"""A neural network as a graph, and the passes that turn it into the kernels that some software would run.

All of it runs on the host, once for each network and set of rules. `plan.py` lists the passes in order.
"""
