"""Standard hardware parts, and their equations as pure JAX functions.

Each function takes a part, which is a pytree, and numbers or arrays that broadcast. `jax.grad`, `jit` and `vmap`
apply to all of them. The parts of a chip, such as `chip.dram`, `chip.d2d`, `chip.noc` and `chip.issue`, work too.
"""

from perfmodel.parts.caches import cache_hierarchy, cache_latency_cycles, cache_miss_share
from perfmodel.parts.dram import dram_bandwidth_gb_s, dram_latency_ns, hbm3e_stack
from perfmodel.parts.noc import mesh, mesh_latency_cycles, mesh_saturation, mesh_transfer_ns
from perfmodel.parts.simd import instruction_cycles, rdna_simd
from perfmodel.parts.ucie import ucie_bandwidth_gb_s, ucie_energy_pj_per_bit, ucie_module, ucie_transfer_ns

__all__ = [  # noqa: RUF022 (in the order of the reference)
    "hbm3e_stack",
    "dram_bandwidth_gb_s",
    "dram_latency_ns",
    "ucie_module",
    "ucie_bandwidth_gb_s",
    "ucie_transfer_ns",
    "ucie_energy_pj_per_bit",
    "mesh",
    "mesh_transfer_ns",
    "mesh_saturation",
    "mesh_latency_cycles",
    "rdna_simd",
    "instruction_cycles",
    "cache_hierarchy",
    "cache_miss_share",
    "cache_latency_cycles",
]
