"""Retired software terms: first every entry of the real table, then each use of a term under a made-up table."""

import re
import tomllib
import warnings

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.chips.chip import QUANTITIES, figures_of, origin_of
from perfmodel.chips.retired_terms import RETIRED, Retired
from perfmodel.chips.software import Software
from perfmodel.components.fields import required
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.formats.chips.profile_file import SOFTWARE_PROFILES, find_profile
from perfmodel.studies.results.robustness import parameter_draws
from tests.release.surface import FIT, GEMM, INPUTS, example_words
from tests.release.test_stored_files import FITTED
from tests.release.test_surface import RELEASED

pytestmark = pytest.mark.filterwarnings("error::perfmodel.errors.InputWarning")

# GEMMs read the successor and none of the retired terms, as the made-up table demands.
NEW, OLD, OTHER, GONE = (f"software.{name}_us" for name in ("launch", "step", "sequence", "layer"))
PHYSICS = "the queue of dram.queue_ns"
TABLE = INPUTS / "made_up_runs.csv"


def warned(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return call(*arguments), " ".join(str(each.message) for each in caught)


def test_the_table_names_released_terms_and_what_replaced_them():
    assert len(released := RELEASED["declarations"]["parameters software"]) == 107
    for path, (successor, replaced_by) in RETIRED.items():
        assert path.removeprefix("software.") in released - set(required(Software)), path
        assert bool(successor) != bool(replaced_by), path
        assert set(re.findall(r"\b[a-z]\w+\.[a-z]\w+", replaced_by)) <= QUANTITIES.keys() - RETIRED.keys(), path
        if successor:
            old, new = QUANTITIES[path], QUANTITIES[successor]
            assert successor not in RETIRED and new.low <= old.low and old.high <= new.high, path
            assert old.is_count or not new.is_count, path


def test_every_released_term_takes_effect_or_warns_from_a_call_and_from_a_file(chip, write):
    for path in sorted(f"software.{name}" for name in RELEASED["declarations"]["parameters software"]):
        value, (successor, replaced_by) = QUANTITIES[path].high, RETIRED.get(path, Retired(path))
        ways = [warned(chip.replace, {path: value})]
        if path in RETIRED:
            ways.append(warned(pm.load_chip, write("mine.toml", f'base = "rebel100"\n{path} = {value}')))
        for changed, message in ways:
            assert changed.parameters()[path] == changed.parameters()[successor or path] == np.float32(value), path
            assert message == "" if successor else path in message and replaced_by.rstrip(".") in message, path


def test_no_shipped_chip_or_profile_gives_a_retired_term():
    profiles = [find_profile(name, {}) for name in SOFTWARE_PROFILES]
    profiles += [each for name in CHIP_PRESETS for each in origin_of(pm.load_chip(name)).own_profiles.values()]
    assert [(each.name, path) for each in profiles for path in each.figures if path in RETIRED] == []


@pytest.fixture
def plain(write):
    """The file of a chip whose software gives none of the made-up table's terms, while that table is in force."""
    real = dict(RETIRED)
    RETIRED.clear()
    RETIRED.update({OLD: Retired(NEW), OTHER: Retired(NEW), GONE: Retired(replaced_by=PHYSICS)})
    terms = "launch_us = 3\noperator_us = 1\ncompute_efficiency = 0.8\nmemory_efficiency = 0.9\noverlap_exponent = 4"
    yield write(
        "plain.toml", f'base = "rebel100"\nsoftware.profile = "own"\n[profiles.own]\n{terms}\nsoftmax_ops_per_score = 8'
    )
    RETIRED.clear()
    RETIRED.update(real)


def values(chip, *paths):
    return [float(chip.parameters()[path]) for path in paths]


def test_a_term_reads_as_its_successor_and_sets_it_under_any_transformation(plain):
    chip = pm.load_chip(plain)
    assert values(chip, OLD, GONE) == [3, 0] and values(chip.replace({OLD: 7}), OLD, NEW) == [7, 7]
    assert jax.grad(lambda value: chip.replace({OLD: value}).software.launch_us)(7.0) == 1


@pytest.mark.parametrize(("changes", "loser"), [({OLD: 7, NEW: 3}, OLD), ({OTHER: 7, OLD: 3}, OTHER)])
def test_the_successor_then_the_first_term_wins_with_a_warning(changes, loser, plain):
    with pytest.warns(UserWarning, match=f"{loser} .replaced by {NEW}"):
        assert values(pm.load_chip(plain).replace(changes), NEW) == [3]


def test_a_term_without_a_successor_warns_at_the_callers_line_even_at_its_default(plain):
    with pytest.warns(UserWarning, match=f"{GONE} .replaced by {PHYSICS}") as caught:
        pm.load_chip(plain).replace({GONE: 0})
    assert [each.filename for each in caught] == [__file__]


def test_a_dict_of_all_parameters_sets_only_what_it_changes(plain):
    chip = pm.load_chip(plain)
    assert figures_of(chip.replace(chip.parameters())) == figures_of(chip)
    assert values(chip.replace(chip.parameters() | {OLD: 7}), NEW) == [7]


@pytest.mark.parametrize("table", ["software", "profiles.own"])
def test_a_derived_files_term_overrides_the_bases_successor(table, plain, write):
    chip = pm.load_chip(write("derived.toml", f'base = "plain.toml"\n[{table}]\nstep_us = 7'))
    assert values(chip, OLD, OTHER, NEW) == [7, 7, 7]


def test_a_profile_may_give_a_required_term_under_its_retired_name(plain, write):
    terms = plain.read_text().partition("[profiles.own]")[2].replace("launch_us = 3", "step_us = 7\nlayer_us = 2")
    with pytest.warns(UserWarning, match=PHYSICS):
        assert values(pm.load_chip(plain, software=write("p.toml", f"[software]{terms}")), NEW, GONE) == [7, 2]


def test_a_written_chip_keeps_the_terms_that_were_given_and_gains_no_others(plain, write):
    chip, _ = warned(pm.load_chip(plain).replace, {OLD: 7, GONE: 2})
    again, message = warned(pm.load_chip, write("again.toml", text := chip_text(chip)))
    assert values(again, OLD, NEW, GONE) == [7, 7, 2] and GONE in message and OLD not in message
    assert "sequence_us" not in tomllib.loads(text)["profiles"]["own"]
    assert tomllib.loads(chip_text(again))["profiles"] == tomllib.loads(text)["profiles"]


def test_show_lists_a_term_only_if_it_is_set(plain, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    text = cli.text("show", plain, "--set", f"{OLD}=7")
    assert OLD in text and f"retired, replaced by {NEW}" in text and OTHER not in text and GONE not in text
    assert cli.json("show", plain)["parameters"][GONE]["replaced_by"] == PHYSICS


def test_commands_note_a_term_without_effect(plain, cli):
    words = (plain, *example_words("gemm")[1:])
    before, after = cli.json("predict", *words), cli.json("predict", *words, f"--set={GONE}=0", f"--set={OLD}=7")
    assert after["time_s"] - before["time_s"] == pytest.approx(4e-6, rel=1e-3)
    assert after["set"] == {NEW: 7, OLD: 7, GONE: 0} and "Retired" not in str(before)
    assert PHYSICS in after["warnings"][0] and after["warnings"][0] in after["notes"]
    assert PHYSICS in cli.text("show", plain, "--set", f"{GONE}=1")


def test_explain_and_compare_try_no_retired_term(plain, monkeypatch):
    class Tried(Exception):
        pass

    def stop(_chip, _workload, columns, *_):
        raise Tried(columns)

    chip, gemm = pm.load_chip(plain), pm.workload("gemm", **GEMM)
    assert pm.explain(chip, gemm).ten_percent.keys() & {NEW, *RETIRED} == {NEW}
    monkeypatch.setattr("perfmodel.studies.whatif.compare.predict_variants", stop)
    with pytest.raises(Tried) as tried:
        pm.compare([chip, chip.replace({OLD: 7})], gemm)
    assert tried.value.args[0].keys() & {NEW, *RETIRED} == {NEW}


def test_a_study_varies_the_successor_and_notes_a_term_without_one(plain, tmp_path):
    study = {"chip": str(plain), "workload": {"name": "gemm", **GEMM}, "vary": {OLD: [3, 13], GONE: [1, 2]}}
    with pytest.warns(UserWarning, match=PHYSICS):
        result = pm.sweep(study, tmp_path / "out")
    times_s = [design["time_s"] for design in result.best]
    assert max(times_s) - min(times_s) == pytest.approx(10e-6, rel=1e-3)
    assert PHYSICS in (tmp_path / "out" / "summary.json").read_text()


def test_a_tables_column_sets_the_successor_or_is_noted(plain):
    runs = {OLD: [3, 13], GONE: [1, 2], "latency_us": [30, 40]}
    with pytest.warns(UserWarning, match=PHYSICS):
        result = pm.validate(plain, "gemm", runs, arguments=GEMM)
    assert np.diff(result.columns["predicted"]) == pytest.approx([10], rel=1e-3) and PHYSICS in result.notes[0]


def test_freeing_a_term_fits_its_successor(plain, tmp_path):
    options = FIT | {"free": [OLD, OTHER, GONE, "software.compute_efficiency"], "folds": 0}
    with pytest.warns(UserWarning, match=PHYSICS):
        fit = pm.calibrate(plain, "gemm", TABLE, **options)
    found = fit.parameters[OLD]
    assert found == fit.parameters[OTHER] and found.start == 3 != found.value and fit.parameters[GONE].value == 0
    assert any(PHYSICS in note for note in fit.notes)
    fit.save(tmp_path / "fitted.toml")
    assert values(pm.load_chip(tmp_path / "fitted.toml"), NEW, OLD, OTHER) == pytest.approx([found.value] * 3)


def test_an_older_fits_covariance_reaches_the_successor(plain, write):
    """The release's own fit gives the same uncertainty when its launch time goes by a retired name."""
    text = re.sub(rf"\n({OLD[9:]}|{OTHER[9:]}|{GONE[9:]}) = .*", "", FITTED.read_text())
    renamed = re.sub(r"\blaunch_us\b", "step_us", text).replace("quantize_8bit_us", "layer_us")
    (chip, _), (older, message) = (warned(pm.load_chip, write("mine.toml", each)) for each in (text, renamed))
    assert "Refit" in message and PHYSICS in message
    assert {f"{OLD}@tuned", f"{GONE}@tuned"} < set(origin_of(older).fits[-1].parameters)
    expected, found = (pm.interval(each, pm.workload("gemm", **GEMM)) for each in (chip, older))
    assert found.fit > 0 and (found.fit, found.low_s, found.high_s) == (expected.fit, expected.low_s, expected.high_s)
    drawn = parameter_draws(older, set())
    assert drawn.keys().isdisjoint(RETIRED) and drawn[NEW].std() > 0


def test_the_software_terms_in_use_stay_few():
    """The terms that the release lacks serve networks, clusters, training and the runtime's memory."""
    in_use = {path for path in QUANTITIES if path.startswith("software.")} - set(RETIRED)
    released = {f"software.{name}" for name in RELEASED["declarations"]["parameters software"]}
    assert len(in_use & released) <= 70 and len(in_use - released) <= 28
