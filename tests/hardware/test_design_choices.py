"""No free lunch: every hardware parameter has an effect, and every design choice a price."""

import functools

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.hardware.chip import QUANTITIES
from perfmodel.hardware.design_choices import DESIGN_CHOICES, PROPERTIES
from perfmodel.hardware.totals import totals

IO_DIE_PRICES = {"pj_per_bit", "link_mm2_per_tb_s", "link_edge_mm_per_tb_s", "sram_mm2_per_mib", "other_mm2"}
IO_DIE_PRICES |= {"wafer_usd", "defects_per_cm2", "bond_yield"}
HARDWARE = {path for path in QUANTITIES if path.partition(".")[0] not in ("software", "area", "power", "cost")}
HARDWARE -= {path for path in HARDWARE if path.startswith("io_die.") and path.partition(".")[2] in IO_DIE_PRICES}
CLUSTER = ("network.devices_per_node", "network.bandwidth_gb_s")
"""Only a system of many devices pays for these."""
PRESETS = {name: pm.load_chip(name) for name in CHIP_PRESETS}

EVERY_KIND_OF_INSTRUCTION = """
kernel:
    s_load_dword s4, s[0:1], 0x0
    s_waitcnt lgkmcnt(0)
.loop:
    s_add_u32 s5, s4, 1
    s_add_u32 s6, s5, 1
    v_add_f32 v1, s6, v0
    v_pk_fma_f16 v2, v1, v1, v1
    v_exp_f32 v3, v2
    v_exp_f32 v20, v2
    v_add_f32 v21, v2, v2
    v_mul_lo_u32 v4, v3, v3
    v_lshlrev_b64 v[6:7], v4, v[4:5]
    v_fma_f64 v[8:9], v[6:7], v[6:7], v[6:7]
    ds_read_b32 v10, v8
    s_waitcnt lgkmcnt(0)
    image_sample v[12:15], v[10:11], s[8:15], s[16:19] dmask:0xf
    s_waitcnt vmcnt(0)
    global_load_dword v16, v[12:13], off
    s_waitcnt vmcnt(0)
    global_store_dword v[12:13], v16, off
    s_cbranch_scc1 .loop
    s_endpgm
"""


def test_each_hardware_parameter_is_a_choice_or_a_property():
    assert (DESIGN_CHOICES - {"power.limit_w"}) | PROPERTIES.keys() == HARDWARE
    assert DESIGN_CHOICES.isdisjoint(PROPERTIES)


def changed_one_at_a_time(chip, changes, function):
    """`function` of the chip as it is, and then with each (path, value) alone."""
    own = chip.parameters()
    columns = {path: np.full(len(changes) + 1, own[path], np.float32) for path, _ in changes}
    for row, (path, value) in enumerate(changes, 1):
        columns[path][row] = np.clip(value, QUANTITIES[path].low, QUANTITIES[path].high)
    return jax.device_get(jax.jit(jax.vmap(lambda values: function(chip.replace(values))))(columns))


@pytest.mark.parametrize("name", PRESETS)
def test_more_of_each_design_choice_costs_area_or_money(name):
    chip = PRESETS[name]
    own = {path: float(value) for path, value in chip.parameters().items() if path in DESIGN_CHOICES}
    own = {path: value for path, value in own.items() if value < QUANTITIES[path].high and path not in CLUSTER}
    if chip.d2d is None:
        del own["dies"]
    if own.get("sram.shared_mib") == 0:  # a memory that is absent has no port
        del own["sram.shared_gb_s"]
    found = changed_one_at_a_time(chip, [(path, 2 * each or 1) for path, each in own.items()], totals)
    dearer = (found["area_mm2"][1:] > found["area_mm2"][0]) | (found["cost_usd"][1:] > found["cost_usd"][0])
    assert [path for path, is_dearer in zip(own, dearer, strict=True) if not is_dearer] == []


def test_a_larger_node_and_a_faster_network_cost_money(chip):
    work = pm.workload("collective", devices=256, size_bytes=2**20)
    usual, *more = (pm.predict(chip.replace(each), work).cost_usd for each in ({}, *({path: 128} for path in CLUSTER)))
    assert min(more) > usual


def workloads(folder):
    """For some presets, work that together meets every property that any preset has."""
    (listing := folder / "kernel.s").write_text(EVERY_KIND_OF_INSTRUCTION)
    shader = {"file": listing, "trips": 8, "working_set_kib": 4096, "reuse_kib": 64, "lds_bytes": 2000}
    burst = {"txn_bytes": 4096, "txns_per_initiator": 256, "init_w": 6, "init_h": 6}
    chase = pm.workload("pointer-chase", working_set_kib=1)
    tiles = {"tgt_x0": 0, "tgt_y0": 0, "tgt_w": 6, "tgt_h": 6}
    chases = [chase.replace({"working_set_kib": 4**power}) for power in range(1, 12)]
    return {
        "rebel100": [
            pm.workload("llm-step", model="llama-3.2-1b", batch=8, calls=4, placement="interleaved"),
            pm.workload("collective", op="alltoall", devices=64, size_bytes=2**24),
            pm.workload("d2d-transfer", size_bytes=1e6, direction="both-ways"),
            pm.workload("loaded-latency", bandwidth_gb_s=300, read_fraction=0.5, access_bytes=64),
            *chases,
        ],
        "h200": [
            pm.workload("attention-decode", q_heads=32, kv_heads=8, head_dim=128, kv_len=4096, batch=4, warm_copies=1),
            *chases,
        ],
        "blackhole": [
            pm.workload("noc-pattern"),
            *(pm.workload("noc-burst", op=op, **burst, **tiles) for op in ("read", "write")),
            *(pm.workload("noc-burst", op=op, memory="dram_interleaved", **burst) for op in ("read", "write")),
            pm.workload("noc-burst", memory="dram_sharded", channels="dynamic", **burst | {"txn_bytes": 16}),
            pm.workload("noc-burst", mechanism="multicast", **burst | {"init_h": 1}, **tiles | {"tgt_y0": 2}),
        ],
        "wormhole": [
            pm.workload("noc-burst", memory="dram_sharded", **burst | {"txn_bytes": 16}),
            pm.workload("collective", devices=8, size_bytes=2**24),
            pm.workload("gemm", m=4096, n=4096, k=4096, fidelity="hifi4"),
        ],
        "rx7900xtx": chases,
        "vega64": [pm.workload("shader", **shader, sgprs=90)],
        "rx6900xt": [
            *(pm.workload("shader", **shader, grid_size=size, workgroup_size=256) for size in (256, 2**22)),
            *(pm.workload("stream", working_set_kib=4**power) for power in (2, 5, 7, 8, 11)),
            *chases,
        ],
    }


def outcomes(chip, works):
    found = jax.vmap(pm.predict, (None, 0))(chip, works)
    return jax.numpy.concatenate([found.time_s, found.energy_j, found.cost_usd, 1.0 + found.fits])


def test_each_property_moves_a_time_or_a_budget(tmp_path):
    """A cache's property counts as one, whichever level has it. A QoS weight decides only which transfer ends first."""

    def kind(path):
        component, _, name = path.partition(".")
        return f"cache.{name}" if component[-1].isdigit() or component.endswith("_cache") else path

    unmoved = {kind(path) for chip in PRESETS.values() for path in chip.parameters() if path in PROPERTIES}
    for name, works in workloads(tmp_path).items():
        own = {path: float(value) for path, value in PRESETS[name].parameters().items() if path in PROPERTIES}
        changes = [(path, each) for path, value in own.items() for each in (value / 64, 64 * value or 1, np.inf)]
        kinds = {}
        for work in works:
            kinds.setdefault(jax.tree.structure(work), []).append(work)
        for alike in kinds.values():
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *alike)
            found = changed_one_at_a_time(PRESETS[name], changes, functools.partial(outcomes, works=stacked))
            moved = (np.abs(found[1:] / found[0] - 1) > 1e-5).any(axis=1)
            unmoved -= {kind(path) for (path, _), does in zip(changes, moved, strict=True) if does}
    assert unmoved == {"dma.task_weight"}
