"""Data sheets as people write them, and the command `new`."""

import csv
from pathlib import Path

import pytest

from perfmodel import InputError, new_chip
from perfmodel.formats.chips.sheet_file import read_sheet
from perfmodel.hardware.totals import totals

CORES = "cores = 148\nclock_ghz = 1.9\ntflops = { bf16 = 2250 }\n"
SHEET = CORES + 'memory = { type = "HBM3E", bandwidth_gb_s = 7700, capacity_gib = 179 }\n'


def faults(write, text):
    with pytest.raises(InputError) as raised:
        read_sheet(write("sheet.toml", text))
    return raised.value.args


def test_units_and_other_spellings_give_the_same_sheet(write):
    other = """
        cores = "148"
        clock_ghz = 1.9
        cache_mib = "126 MiB"
        [tflops]
        FP16 = "2.25 PFLOPS"
        bfloat16 = 2250
        [memory]
        type = "hbm3e"
        bandwidth_gb_s = "7.7 TB/s"
        capacity_mib = 183296
    """
    sheet = read_sheet(write("sheet.toml", SHEET + "cache_mib = [126]"))
    assert (sheet.name, sheet.tflops, sheet.memory.capacity_gb) == ("sheet", {"fp16": 2250}, 179 * 2**30 / 1e9)
    assert read_sheet(write("sheet.toml", other.encode("utf-16"))) == sheet


@pytest.mark.parametrize(
    ("key", "value", "spellings"),
    [
        (
            "clock_ghz",
            1.98,
            ["1.98 GHz", "1.98ghz", "1980 MHz", "1980 Mhz", "1.98e9 Hz", "1.98\u00a0gigahertz", "1.98"],
        ),
        ("tdp_w", 700, ["700W", "700 w", "700 Watts", "0.7 kW", "0.7 KW"]),
        ("die_mm2", 814, ["814 mm2", "814mm\u00b2", "814 mm^2", "814 sq mm", "814 sq. mm", "8.14 cm2"]),
        ("network_gb_s", 50, ["400 Gb/s", "400 Gbps", "400 Gbit/s", "0.4 Tb/s", "50 GB/s", "50 GBps"]),
    ],
)
def test_a_figure_may_carry_its_own_unit(write, key, value, spellings):
    rest = SHEET.replace("clock_ghz = 1.9\n", "") if key == "clock_ghz" else SHEET
    found = [getattr(read_sheet(write("sheet.toml", f'{rest}{key} = "{each}"')), key) for each in spellings]
    assert found == [value] * len(spellings)


@pytest.mark.parametrize(
    ("memory", "gb_s", "gib", "bus_bits"),
    [("LPDDR5", 204.8, 64, 256), ("LPDDR4X", 136.5, 32, 256), ("GDDR5", 256, 8, 256), ("DDR5", 307.2, 512, 512)],
    ids=["Jetson AGX Orin", "Jetson AGX Xavier", "RX 580", "eight channels of DDR5-4800"],
)
def test_memories_outside_data_centres_give_their_chips_bus(memory, gb_s, gib, bus_bits):
    sheet = {"cores": 16, "clock_ghz": 1.3, "tflops": {"fp16": 43, "int8": 85}, "like": "l40s"}
    chip = new_chip(sheet | {"memory": {"type": memory, "bandwidth_gb_s": gb_s, "capacity_gib": gib}})
    assert chip.dram.stacks * chip.dram.stack_width_bits == bus_bits
    assert float(totals(chip)["dram_peak_gb_s"]) == pytest.approx(gb_s, rel=1e-4)


def test_a_vendors_gb_is_the_same_under_any_key_and_is_pointed_out(cli, write, tmp_path):
    by_key = read_sheet(write("sheet.toml", SHEET.replace("capacity_gib = 179", "capacity_gb = 80")))
    sheet = write("sheet.toml", SHEET.replace("179", '"80 GB"') + 'cache_mib = "50 MB"\nscratchpad_kib = "228 KiB"')
    assert read_sheet(sheet).memory == by_key.memory
    assert (by_key.memory.capacity_gb, by_key.decimal_sizes) == (80, ("memory.capacity_gb",))
    notes = " ".join(cli.json("new", sheet, "--out", tmp_path / "chip.toml")["notes"])
    assert "GB of DRAM are usually binary" in notes and "In cache_mib, KB and MB count" in notes


def test_a_model_that_overflows_a_chip_of_sram_is_told_what_would_help(cli, tmp_path):
    memory = {"type": "SRAM", "bandwidth_gb_s": 80000, "capacity_mib": 220}
    new_chip({"cores": 1, "clock_ghz": 0.9, "tflops": {"fp16": 188}, "memory": memory}).save(tmp_path / "c.toml")
    step = "predict", tmp_path / "c.toml", "llm-step", "model=llama-3.1-8b"
    result = cli.json(*step)
    assert not result["fits"] and result["memory_capacity_bytes"] == pytest.approx(220 * 2**20, rel=1e-4)
    assert result["would_fit_with"][-1].startswith("--set sram.shared_mib=")
    assert cli.json(*step, *result["would_fit_with"][-1].split())["fits"]


def test_all_that_is_missing_or_wrong_is_reported_at_once_and_once_only(write):
    text = 'like = "h20"\ncores = 130\ndies = 4\nclock_ghz = 1900\ntdp = 700\nmemory = { type = "HBM5" }'
    expected = [
        "Did you mean 'h200'", "clock_ghz must lie between", "Did you mean 'tdp_w'", "unknown memory.type 'HBM5'",
        "tflops is missing", "memory.bandwidth_gb_s is missing", "memory.capacity_gib is missing", "over 4 dies",
    ]  # fmt: skip
    for fault, words in zip(faults(write, text), expected, strict=True):
        assert words in fault and "sheet.toml" in fault


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CORES, "memory is missing"),
        (CORES + "cache_mib = []", "memory is missing"),
        (CORES + 'memory = "HBM3"', "memory must be a table"),
        (CORES + "scratchpad_kib = 64\nmanaged = false", "needs DRAM behind it"),
        (CORES + 'scratchpad_kib = 1024\nmemory = { type = "SRAM", capacity_mib = 100 }', "includes them"),
        (SHEET.replace("7700", "7.7"), "Is it in TB/s?"),
        (SHEET.replace("179", "179, capacity_gb = 192"), "Keep one"),
        (SHEET.replace("2250", "2250, fp16 = 1125"), "one unit serves both"),
        (SHEET.replace("2250", "nan"), "finite"),
        (SHEET.replace("148", "148.5"), "whole number"),
        (SHEET + "cache_mib = [256, 32]", "from the nearest level"),
        (SHEET + "d2d_gb_s = 1000", "more than one die"),
        (SHEET + 'assumed = ["clock"]', "Did you mean 'clock_ghz'"),
        (SHEET + "format_version = 2", "upgrade"),
        (SHEET.replace("1.9", '"1.9 Gb/s"'), "clock_ghz is in GHz, and '1.9 Gb/s' cannot be converted"),
        (SHEET.replace("1.9", '"1,980 MHz"'), "no thousands separators"),
        (SHEET + 'die_mm2 = "814 mm"', "die_mm2 is in mm2"),
        (SHEET + 'tdp_w = "9**9**9 W"', "tdp_w is in watts"),
        (SHEET + 'tdp_w = "700 W/"', "tdp_w is in watts"),
        (SHEET + 'link_gb_s = "32 GT/s"', "link_gb_s is in GB/s"),
    ],
)
def test_a_fault_names_its_cause(write, text, words):
    (fault,) = faults(write, text)
    assert words in fault


def test_the_shipped_sheets_agree_with_the_reference(reference):
    with (reference / "chips/datasheets.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    keys = {"shared_memory_per_sm_kib": "scratchpad_kib", "dram_stacks": "memory.stacks", "l2_mib": "cache_mib"}
    keys |= {"dram_type": "memory.type", "clock_ghz": "clock_ghz"}
    assert len(rows) == 9
    for row in rows:
        sheet = read_sheet(Path(__file__).parents[2] / f"calibration/sheets/{row['device'].removesuffix('_sxm')}.toml")
        ours = {
            "sms": sheet.cores, "clock_ghz": sheet.clock_ghz, "bf16_tflops": sheet.tflops["fp16"], "tdp_w": sheet.tdp_w,
            "fp8_tflops": sheet.tflops.get("fp8"), "fp4_tflops": sheet.tflops.get("fp4"), "l2_mib": sheet.cache_mib[-1],
            "int8_tops": sheet.tflops["int8"], "dram_bandwidth_gb_s": sheet.memory.bandwidth_gb_s,
            "dram_stacks": sheet.memory.stacks, "shared_memory_per_sm_kib": sheet.scratchpad_kib,
            "link_gb_s_per_direction": sheet.link_gb_s,
        }  # fmt: skip
        if row["device"] == "mi355x":  # AMD gives seven links of 153.6 GB/s in both directions together
            row["link_gb_s_per_direction"] = "537.6"
        assert ours == {name: float(row[name]) if row[name] else None for name in ours}
        assert not any(sheet.publishes(keys[name]) for name in row["recalled"].split())


def test_new_writes_a_chip_and_ranks_its_assumptions(cli, write, tmp_path):
    sheet, out = write("sheet.toml", SHEET + 'like = "b200"\ntdp_w = 1000'), write("chip.toml", "mine")
    assert "--overwrite" in cli.refusal("new", sheet, "--out", out)
    assert "data sheet itself" in cli.refusal("new", sheet, "--out", sheet, "--overwrite")
    assert "cores is missing" in cli.refusal("new", write("empty.toml", ""), "--out", out, "--overwrite")
    assert out.read_text() == "mine"

    report = cli.json("new", sheet, "--out", out, "--overwrite")
    assert (report["like"], report["like_was_chosen"]) == ("b200", False)
    assert "scratchpad_kib" in report["keys_left_out"] and "tdp_w" not in report["keys_left_out"]
    totals = cli.json("show", out)["totals"]
    names = ("fp16_peak_tflops", "dram_peak_gb_s", "dram_capacity_gb", "power_limit_w")
    assert [totals[name] for name in names] == pytest.approx([2250, 7700, 192.2, 1000], rel=1e-4)

    widest = report["widest_assumptions"]
    changes = [max(abs(each["time_change_at_low"]), abs(each["time_change_at_high"])) for each in widest]
    assert changes[0] > 0.1 > changes[-1]
    # The standard allows a controller of 85%, which must slow a kernel that streams from DRAM.
    (efficiency,) = (each for each in widest if each["path"] == "dram.efficiency")
    assert efficiency["kernel"] in ("skinny GEMM", "decode") and 0.03 < efficiency["time_change_at_low"] < 1 / 0.85 - 1
