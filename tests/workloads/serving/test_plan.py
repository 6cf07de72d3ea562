"""A plan is as good as any grid, and `predict` confirms what it says."""

import itertools

import pytest

import perfmodel as pm

WORK = {"model": "llama-3.1-8b", "input_tokens": 2000, "output_tokens": 200}
LIMITS = {"ttft_ms": 300, "tpot_ms": 15}
WORDS = [f"{name}={value}" for name, value in WORK.items()]
WORDS += [word for name, value in LIMITS.items() for word in ("--limit", f"{name}={value}")]


def served(chip, **arguments):
    return pm.predict(pm.load_chip(chip), pm.workload("llm-serving", **arguments))


def meets(found):
    return found.fits and all(found.metrics[name] <= most for name, most in LIMITS.items())


def test_the_winner_beats_a_grid_and_one_more_client_breaks_the_limit_that_binds(cli):
    plan = cli.json("plan", "h200", "llm-serving", *WORDS, "--devices", "3")
    winner = plan["best"][0]
    again = served("h200", **winner["arguments"])
    assert plan["exact"] and meets(again) and winner["devices"] <= 3
    assert winner["tokens_per_s"] == pytest.approx(float(again.tokens_per_s), rel=1e-4)
    for tp, pools, clients in itertools.product((1, 2), (0, 1), (4, 16, 40, 64, 100, 200)):
        found = served("h200", **WORK, tp=tp, prefill_workers=pools, prefill_tp=1, concurrency=clients)
        assert not meets(found) or found.tokens_per_s / (tp + pools) <= winner["tokens_per_s_per_device"] * 1.0001
    more = served("h200", **winner["arguments"] | {"concurrency": winner["arguments"]["concurrency"] + 1})
    assert winner["binds"] == [name for name, most in LIMITS.items() if more.metrics[name] > most] != []
    speeds, rates = ([each[f"tokens_per_s_per_{who}"] for each in plan["front"]] for who in ("user", "device"))
    assert speeds == sorted(speeds) and rates == sorted(rates, reverse=True)


def test_a_given_load_gets_the_fewest_devices_of_the_best_chip(cli):
    fixed = {"arrival_rate": 40, "tp": 1, "pp": 1, "prefill_workers": 0}
    text = [f"{name}={value}" for name, value in fixed.items()]
    plan = cli.json("plan", "h200", "b200", "llm-serving", *WORDS, *text, "--devices", "16")
    assert [each["chip"] for each in plan["best_of_each_chip"]] == ["h200", "b200"]
    assert plan["best"][0]["chip"] == "b200"
    for each in plan["best_of_each_chip"]:
        enough = (n for n in range(1, 17) if meets(served(each["chip"], **WORK, **fixed, workers=n)))
        assert each["devices"] == next(enough)


def test_limits_that_nothing_meets_are_said_so(cli):
    words = ("plan", "h200", "llm-serving", "model=llama-3.1-8b", "--devices", "1", "--limit")
    assert "None fits in memory and meets the limits" in cli.text(*words, "tpot_ms=0.01")


def test_a_given_degree_that_cannot_be_is_named(cli):
    assert "must divide" in cli.refusal("plan", "h200", "llm-serving", "model=llama-3.1-8b", "tp=3")
