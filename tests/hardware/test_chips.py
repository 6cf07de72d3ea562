import codecs

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.chips.profile_file import SOFTWARE_PROFILES
from perfmodel.hardware.chip import PARAMETERS, figures_of, origin_of
from perfmodel.hardware.standards import outside_standards
from perfmodel.hardware.totals import totals

SLOW = 'base = "rebel100"\n[dram]\npin_rate_gbps = 8.0\n'


def test_rebel100s_published_totals_follow_from_its_parameters(chip):
    published = {
        "dram_capacity_gb": 140 * 2**30 / 1e9,
        "dram_peak_gb_s": 4800, "fp16_peak_tflops": 1024, "fp8_peak_tflops": 2048,
        "cores": 64, "sram_mib": 512,
    }  # fmt: skip
    assert {name: float(totals(chip)[name]) for name in published} == pytest.approx(published)


@pytest.mark.parametrize("name", CHIP_PRESETS)
@pytest.mark.parametrize("software", SOFTWARE_PROFILES)
def test_every_shipped_figure_states_its_basis(name, software):
    chip = pm.load_chip(name, software=software)
    assert all(figure.note for figure in figures_of(chip).values())
    assert origin_of(chip).software() == software


def test_what_is_not_public_is_assumed_and_has_a_range(chip):
    for path in ("compute.clock_ghz", "noc.flit_bytes", "noc.hop_cycles", "d2d.modules"):
        figure = figures_of(chip)[path]
        assert figure.source == "assumed"
        assert figure.range[0] < figure.range[1]


def test_each_path_names_one_leaf(chip):
    leaves = {jax.tree_util.keystr(path)[1:] for path, _ in jax.tree.leaves_with_path(chip)}
    assert leaves == set(chip.parameters()) <= set(PARAMETERS)


@pytest.mark.parametrize(
    "content",
    [
        SLOW,
        'base = "rebel100"\ndram.pin_rate_gbps = 8\n',
        'base = "Rebel100"\n"dram.pin_rate_gbps" = "8.0"\n',
        'format_version = 1\nbase = "rebel100"\n[dram.pin_rate_gbps]\nvalue = 8.0\n',
        codecs.BOM_UTF8 + SLOW.replace("\n", "\r\n").encode(),
        SLOW.encode("utf-16"),
    ],
)
def test_a_file_changes_only_what_it_names(write, content):
    loaded = pm.load_chip(write("slow.toml", content))
    assert loaded.parameters() == pm.load_chip("rebel100").parameters() | {"dram.pin_rate_gbps": 8}
    assert figures_of(loaded)["dram.pin_rate_gbps"].source == "assumed"
    assert figures_of(loaded)["dram.stacks"].source == "published"


def test_bases_and_profiles_are_found_beside_the_file(write):
    write("chips/slow.toml", SLOW)
    write("chips/mine.toml", SOFTWARE_PROFILES["ideal"].read_text())
    path = write("chips/top.toml", 'base = "slow.toml"\ndies = 2\n[software]\nprofile = "mine.toml"\nlaunch_us = 7\n')
    top = pm.load_chip(path)
    assert (top.dies, top.dram.pin_rate_gbps, top.software.launch_us, top.software.operator_us) == (2, 8, 7, 0)
    assert pm.load_chip(path, software="ideal").software.launch_us == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('base = "rebel100"\n[dram]\npin_rate = 8', "Did you mean 'dram.pin_rate_gbps'"),
        ('bsae = "rebel100"', "Did you mean 'base'"),
        ('base = "rebel10"', "Did you mean 'rebel100'"),
        ('base = "bad.toml"', "leads back to this file"),
        ('base = "rebel100"\ndies = 2.5', "dies .* whole number"),
        ('base = "rebel100"\ndies = true', "dies must be a number"),
        ('base = "rebel100"\ndram.pin_rate_gbps = nan', "pin_rate_gbps must be a finite"),
        ('base = "rebel100"\ndram.efficiency = 1.2', "efficiency must lie between"),
        ('base = "rebel100"\ndram.pin_rate_gbps = "8,5"', "decimals with a point"),
        ('base = "rebel100"\ndies = { value = 2, source = "guessed" }', "unknown source of dies"),
        ('base = "rebel100"\ndies = { value = 2, range = [3, 4] }', "must hold its value"),
        ('base = "rebel100"\nd2d.flit_format = 7', "unknown d2d.flit_format"),
        ('base = "rebel100"\n"dram.stacks" = 1\ndram.stacks = 2', "dram.stacks is given twice"),
        ('base = "rebel100"\nname = "a\\u001b[2J"', "control character"),
        ("format_version = 2", "upgrade"),
        ("[dram]\nstacks = 1", r"\[dram\] lacks stack_width_bits"),
        ("", "describes no hardware"),
        ("\n[dram", "not valid TOML"),
        (b"# caf\xe9", "line 1 is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(write, content, message):
    with pytest.raises(pm.InputError, match=rf"bad\.toml: .*{message}"):
        pm.load_chip(write("bad.toml", content))


def test_replace_checks_plain_values_and_marks_them_assumed(chip):
    for value in (0, -1, float("nan"), "fast", np.array([8.0, -1.0])):
        with pytest.raises(pm.InputError, match=r"dram\.pin_rate_gbps"):
            chip.replace({"dram.pin_rate_gbps": value})
    faster = chip.replace({"dram.pin_rate_gbps": 12})
    assert (chip.dram.pin_rate_gbps, faster.dram.pin_rate_gbps) == (9.375, 12)
    assert figures_of(faster)["dram.pin_rate_gbps"].source == "assumed"
    assert origin_of(faster).name == "rebel100"


def test_chips_from_different_files_stack_and_share_one_trace(chip, write):
    chips, traces = [chip, pm.load_chip(write("slow.toml", SLOW)), chip.replace({"dies": 2})], []

    @jax.jit
    def pin_rate(chip):
        traces.append(chip)
        return chip.dram.pin_rate_gbps

    assert [pin_rate(each) for each in chips] == [9.375, 8, 9.375]
    assert len(traces) == 1
    assert jax.tree.map(lambda *leaves: jnp.stack(leaves), *chips).dies.tolist() == [4, 4, 2]


def test_values_outside_ucie_are_flagged_not_refused(chip):
    assert outside_standards(chip) == []
    flags = outside_standards(chip.replace({"d2d.modules": 3, "d2d.package": "standard", "d2d.lanes": 64}))
    assert [flag.split()[0] for flag in flags] == ["d2d.modules", "d2d.lanes"]
    assert outside_standards(chip, {"d2d.lane_rate_gbps": (16, 20)})[0].startswith("d2d.lane_rate_gbps = 20 is outside")
