import itertools

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.components import occupancy
from perfmodel.components.occupancy import Needs
from perfmodel.engine.mappers.waves import pool_of
from perfmodel.studies.whatif.occupancy_advice import describe

PRESETS = {"gfx900": "vega64", "gfx1010": "rx5700xt", "gfx1030": "rx6900xt", "gfx1100": "rx7900xtx"}
CHIPS = {target: pm.load_chip(name) for target, name in PRESETS.items()}


def pool(target, **needs):
    return pool_of(CHIPS[target], Needs(**{"wave_size": 32, "workgroup_size": 256} | needs), "the test")


def test_every_row_of_llvms_table(reference_rows):
    rows = reference_rows("rdna/occupancy_llvm.csv")
    for (target, mode), group in itertools.groupby(rows, lambda row: (row["target"], row["mode"])):
        group = list(group)
        columns = {name: np.array([float(row[name]) for row in group]) for name in (*Needs._fields[:-1],)}
        held = pool(target, mode=mode, **columns)
        expected = np.array([int(row["waves_per_simd"]) for row in group])
        assert occupancy.compiler_waves(held).tolist() == expected.tolist()
        assert (occupancy.resident_groups(held) * held.group_waves / held.simds <= expected).all()


@pytest.mark.parametrize(("vgprs", "wave_size", "waves"), [(256, 32, 4), (256, 64, 2), (64, 32, 16), (64, 64, 8)])
def test_the_examples_of_amds_slides(vgprs, wave_size, waves):
    assert occupancy.compiler_waves(pool("gfx1010", vgprs=vgprs, wave_size=wave_size)) == waves


@pytest.mark.parametrize(
    ("target", "needs", "workgroups", "limiters", "next_step"),
    [
        # 1,024 / 104 gives 9 waves on each of 4 SIMDs: 4 workgroups of 8. Five need 10, so 96 registers.
        ("gfx1010", {"vgprs": 100}, 4, ["vgprs"], {"vgprs": 96, "resident_waves_per_simd": 10}),
        # 26,200 bytes take 26 KiB, so 4 fit in 128 KiB where the compiler counts 5.
        ("gfx1030", {"lds_bytes": 26200}, 4, ["lds"], {"lds_bytes": 25600, "resident_waves_per_simd": 10}),
        (
            "gfx1030", {"lds_bytes": 26200, "mode": "cu"}, 2, ["lds"],
            {"lds_bytes": 21504, "resident_waves_per_simd": 12},
        ),
        ("gfx900", {"sgprs": 90, "wave_size": 64}, 8, ["sgprs"], {"sgprs": 80, "resident_waves_per_simd": 10}),
        (
            "gfx1030", {"vgprs": 128, "lds_bytes": 32768}, 4, ["lds", "vgprs"],
            {"vgprs": 96, "lds_bytes": 25600, "resident_waves_per_simd": 10},
        ),
        ("gfx1010", {"workgroup_size": 64}, 32, ["workgroups"], None),
        ("gfx1100", {"workgroup_size": 768}, 2, ["wave_slots"], None),
        ("gfx1030", {"lds_bytes": 70000}, 0, ["lds"], {"lds_bytes": 65536, "resident_waves_per_simd": 4}),
        ("gfx1010", {"vgprs": 300}, 0, ["vgprs"], {"vgprs": 256, "resident_waves_per_simd": 4}),
    ],
)  # fmt: skip
def test_the_limiter_and_the_next_step(target, needs, workgroups, limiters, next_step):
    found = describe(pool(target, **needs))["occupancy"]
    assert (found["workgroups"], sorted(found["limiters"]), found["next_step"]) == (workgroups, limiters, next_step)


def test_the_command_reports_both_bounds_and_work_that_does_not_fit(cli, write):
    command = ["predict", "rx6900xt", "shader", f"file={write('k.s', 'v_mov_b32 v0, 0')}", "workgroup_size=1024"]
    found = cli.json(*command, "vgprs=80")
    assert (found["waves_per_simd"], found["resident_waves_per_simd"], found["fits"]) == (12, 8, True)
    assert "With at most vgprs=64, it holds 16 waves per SIMD" in cli.text(*command, "vgprs=80")
    assert not cli.json(*command, "vgprs=200")["fits"]
