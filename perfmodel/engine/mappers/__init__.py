"""Maps each kind of operator onto a machine: its share of the dies, its tiles, and what each level keeps of it.

For each kind, `bind` looks up what its types and its class of kernel cost, and gives a record of numbers. `demand`
turns one such record into a `Demand`, and is traced once for all the rows of a table.
"""
