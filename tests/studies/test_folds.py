"""Which rows a fit holds out together."""

import itertools
import tomllib
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.studies.fitting.folds import fallback_notes, grouped
from perfmodel.studies.fitting.recipe_file import load_recipe, single_recipe

RECIPES = Path(__file__).parents[2] / "calibration" / "recipes"


def serving(tps, **entry):
    tp, concurrency = zip(*itertools.product(tps, (1, 2, 4, 8, 16)), strict=True)
    rows = {"tp": tp, "concurrency": concurrency, "tpot_ms": [10.0] * len(tp)}
    arguments = {"model": "llama-3.1-8b", "input_tokens": 128, "output_tokens": 128}
    table = {"workload": "llm-serving", "file": rows, "arguments": arguments} | entry
    return single_recipe("h200", pm.load_chip("h200"), table, "software.step_us", {})


@pytest.mark.parametrize("tps", [(1, 2), (1, 2, 8)])
def test_a_column_that_is_asked_for_is_held_out_with_as_few_as_two_values(tps):
    recipe = serving(tps, hold_out="tp")
    groups = grouped(recipe.datasets, recipe.settings)
    pairs = set(zip(recipe.datasets[0].data.numbers["tp"].tolist(), groups[0].fold.tolist(), strict=True))
    assert len(pairs) == len(set(groups[0].fold)) == len(tps)
    assert fallback_notes(recipe.datasets, groups) == []


def test_a_fallback_from_the_workloads_shape_is_said():
    few, enough = serving((1, 2, 8)), serving((1, 2, 4, 8))
    (note,) = fallback_notes(few.datasets, grouped(few.datasets, few.settings))
    assert "only 3 values of tp" in note and "--hold-out tp" in note
    assert fallback_notes(enough.datasets, grouped(enough.datasets, enough.settings)) == []


@pytest.mark.parametrize(("name", "column"), [("serving", "tp"), ("serving-vllm", "tp"), ("rebel100-steps", "model")])
def test_the_recipes_hold_out_one_value_at_a_time_from_all_of_their_tables(reference, name, column):
    document = tomllib.loads((RECIPES / f"{name}.toml").read_text())
    document["chips"] = {chip: {"free": "software.step_us"} for chip in document["chips"]}
    for table in document["tables"]:  # the converted table has the same rows
        table["file"] = table["file"].replace("../build", str(reference))
    recipe = load_recipe(document)
    pairs = {
        pair
        for dataset, groups in zip(recipe.datasets, grouped(recipe.datasets, recipe.settings), strict=True)
        for pair in zip(dataset.data.table.columns[column], groups.fold.tolist(), strict=True)
    }
    assert len(pairs) == len(dict(pairs)) == len({fold for _, fold in pairs}) == 3
