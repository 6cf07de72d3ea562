"""Models across devices. Each of the first tests is something that another tool has got wrong."""

import numpy as np
import pytest

import perfmodel as pm

IDEAL, ATOM = pm.load_chip("rebel100", software="ideal"), pm.load_chip("atom")
COLD = IDEAL.replace({"sram.shared_mib": 1, "sram.scratchpad_mib": 0.25})
"""Its SRAM holds a token's activations, and next to no weights."""
MIXTRAL_EXPERT_BYTES = 32 * 3 * 4096 * 14336 * 2
"""One expert in each of its layers."""
MIXTRAL_DENSE_BYTES = 2 * (32 * 4096 * (6144 + 4096 + 8) + 4096 * 32000)


def counts(model, **arguments):
    return pm.workload("llm-step", model=model, **{"context_tokens": 999} | arguments).exact_counts()


@pytest.fixture(scope="module")
def mixtral():
    return pm.workload("llm-step", model="mixtral-8x7b", context_tokens=0, tp=1, pp=1, moe_ep=1)


def test_kv_bytes_use_the_kv_heads_and_are_not_divided_below_one():
    one_head_bytes = 80 * 2 * 128 * 2 * 1000
    found = [counts("llama-3.1-70b", tp=tp)["kv_cache_bytes"] for tp in (1, 2, 8, 16, 64)]
    assert found == [heads * one_head_bytes for heads in (8, 4, 1, 1, 1)]


def test_a_latent_cache_is_not_divided_by_tp():
    assert {counts("deepseek-v3", tp=tp)["kv_cache_bytes"] for tp in (1, 8)} == {61 * (512 + 64) * 2 * 1000}


def test_a_window_caps_its_layers_cache_and_its_traffic():
    token_bytes = 2 * 8 * 64 * 2
    assert counts("gpt-oss-120b")["kv_cache_bytes"] == 18 * token_bytes * (1000 + 128)
    assert counts("gpt-oss-120b", context_tokens=49)["kv_cache_bytes"] == 36 * token_bytes * 50
    step = pm.workload("llm-step", model="gpt-oss-120b", weight_dtype="mxfp4")
    short, long = (pm.predict(COLD, step.replace({"context_tokens": each})) for each in (1000, 101_000))
    assert long.dram_bytes - short.dram_bytes == pytest.approx(18 * token_bytes * 100_000, rel=1e-3)


def test_one_token_with_top_2_of_8_reads_two_experts(mixtral):
    result = pm.predict(COLD, mixtral)
    assert result.experts_read == pytest.approx(2)
    assert result.dram_bytes == pytest.approx(2 * MIXTRAL_EXPERT_BYTES + MIXTRAL_DENSE_BYTES, rel=1e-3)


@pytest.mark.parametrize(("batch", "ep"), [(3, 1), (12, 1), (4, 2), (6, 4)])
def test_the_experts_read_follow_random_routing(mixtral, batch, ep):
    chosen = np.random.default_rng(0).random((20_000, batch, 8)).argsort()[..., :2]
    reached = (chosen[..., None] == np.arange(8)).any(axis=(1, 2))
    busiest = reached.reshape(-1, ep, 8 // ep).sum(axis=2).max(axis=1).mean()
    result = pm.predict(IDEAL, mixtral.replace({"batch": batch, "tp": ep, "moe_ep": ep}))
    assert result.experts_read == pytest.approx(busiest, rel=0.01 if ep == 1 else 0.05)


@pytest.mark.parametrize(("tp", "ep"), [(1, 4), (4, 4), (4, 1), (8, 2)])
def test_expert_weights_are_sharded_by_moe_ep(mixtral, tp, ep):
    work, devices = mixtral.replace({"batch": 256, "tp": tp, "moe_ep": ep}), max(tp, ep)
    expected = 8 * MIXTRAL_EXPERT_BYTES / devices + MIXTRAL_DENSE_BYTES / tp
    result = pm.predict(IDEAL, work)
    assert (work.exact_counts()["weight_bytes"], result.dram_bytes) == pytest.approx((expected, expected), rel=0.03)
    assert work.exact_counts()["devices"] == devices
    # Only experts beyond the group that shares a layer need their tokens sent.
    assert (result.time_by_operator_s["expert_dispatch"] > 0) == (ep > tp)


def test_one_device_pays_for_no_collective(chip, mixtral):
    one_die = chip.replace({"dies": 1})
    times_s = pm.predict(one_die, mixtral).time_by_operator_s
    assert [
        name for name in times_s if name.endswith(("reduce", "dispatch", "combine", "send")) and times_s[name]
    ] == []
    assert pm.predict(one_die, mixtral.replace({"tp": 2})).time_by_operator_s["attention_reduce"] > 0


def test_an_all_reduce_and_a_pipeline_send_their_activations(mixtral):
    size_bytes, work = 512 * 4096 * 2, mixtral.replace({"batch": 512, "tp": 4, "pp": 3})
    times_s = pm.predict(IDEAL.replace({"dies": 1}), work).time_by_operator_s
    assert times_s["attention_reduce"] == pytest.approx(32 * 2 * size_bytes * (3 / 4) / 64e9, rel=1e-4)
    assert times_s["pipeline_send"] == pytest.approx(2 * size_bytes / 64e9, rel=1e-4)
    alone = work.replace({"pp": 1}).exact_counts()["kv_cache_bytes"]
    assert work.exact_counts()["kv_cache_bytes"] == alone * 11 / 32


def test_a_model_that_does_not_fit_is_flagged_and_fits_on_several_cards(cli):
    command = ("predict", "atom", "llm-step", "model=llama-3.1-8b", "context_tokens=8192")
    found = cli.json(*command)
    assert not found["fits"] and {"tp=2", "weight_dtype=fp8"} <= set(found["would_fit_with"])
    halved = cli.json(*command, "tp=2")
    assert halved["fits"] and 8.03e9 * 0.93 / 256e9 < halved["time_s"] < 0.55 * found["time_s"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=llama-3.1-8b tp=3", "tp (3) must divide the model's 32 query heads. Choose from: 1, 2, 4, 8, 16, 32."),
        ("model=llama-3.1-8b pp=33", "pp (33) must not exceed the model's 32 layers"),
        ("model=llama-3.1-8b moe_ep=2", "has no experts"),
        ("model=mixtral-8x7b moe_ep=16", "must not exceed the 8 experts"),
        ("model=minimax-m2.5 tp=6 moe_ep=4", "one of tp (6) and moe_ep (4) must divide the other"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(cli, arguments, message):
    assert message in cli.refusal("predict", "rebel100", "llm-step", *arguments.split())


def test_tp_is_a_sweep_axis(tmp_path):
    study = {
        "chip": "h200",
        "workload": {"name": "llm-step", "model": "llama-3.1-70b", "batch": 64},
        "vary": {"workload.tp": [1, 2, 3, 4]},
    }
    summary = pm.sweep(study, tmp_path / "out")
    assert (summary.fitting, summary.best[0]["workload.tp"]) == (2, 4)


def test_a_chip_without_a_unit_for_a_type_pays_for_conversion():
    ideal = pm.load_chip("atom", software="ideal")
    native, widened = (
        pm.predict(ideal, pm.workload("gemm", m=16, n=4096, k=4096, dtype=each)) for each in ("int8", "fp8")
    )
    assert native.utilization["vector"] == 0
    assert widened.utilization["vector"] * widened.time_s == pytest.approx(2 * 4096**2 / (8 * 256 * 1e9), rel=1e-3)


def test_block_formats_count_their_scales_and_a_checkpoints_wide_parts():
    embedding_and_head = 2 * 128256 * 4096
    assert counts("llama-3.1-8b", weight_dtype="nvfp4")["weight_bytes"] == pytest.approx(
        (8_030_261_248 - embedding_and_head) * 4.5 / 8 + 2 * embedding_and_head, rel=1e-4
    )
    experts = 36 * 128 * 3 * 2880 * 2880
    expected = experts * 4.25 / 8 + (116_829_156_672 - experts) * 2
    assert counts("gpt-oss-120b", weight_dtype="mxfp4")["weight_bytes"] == pytest.approx(expected, rel=2e-3)


def test_requests_are_a_prefill_and_decode_steps(chip):
    model, lengths = {"model": "llama-3.2-1b"}, {"input_tokens": 300, "output_tokens": 101}
    prefill = pm.workload("llm-step", **model, phase="prefill", new_tokens=300)
    decode = pm.workload("llm-step", **model, batch=16)
    steps_s = [float(pm.predict(chip, decode.replace({"context_tokens": 300 + each})).time_s) for each in range(100)]
    batch_s = pm.predict(chip, prefill.replace({"batch": 16})).time_s + sum(steps_s)
    assert pm.predict(chip, pm.workload("llm-batch", **model, **lengths, batch=16)).time_s == pytest.approx(
        float(batch_s), rel=2e-3
    )
    serving = pm.workload("llm-serving", **model, **lengths, concurrency=16)
    bare = {"host_layer_us": 0, "mixed_share": 0, "prefill_factor": 1}
    chip = chip.replace({f"software.serving_{name}": value for name, value in bare.items()})
    tpot_s = np.mean(steps_s) + 15 / 101 * pm.predict(chip, prefill).time_s
    assert pm.predict(chip, serving).time_s == pytest.approx(float(tpot_s), rel=2e-3)
    crowded = pm.predict(chip, serving.replace({"concurrency": 10**5, "max_running": 10**5, "step_tokens": 10**6}))
    assert crowded.fits and crowded.running_requests == pytest.approx(
        0.9 * (140 * 2**30 - float(crowded.memory_reserved_bytes) - 2.4716e9) / (401 * 32768), rel=1e-3
    )


@pytest.mark.parametrize(("name", "hidden_launches"), [("rebel100", 2), ("atom", 0)])
def test_consecutive_calls_overlap_on_rebel100_only(name, hidden_launches):
    chip, work = (
        pm.load_chip(name).replace({"software.launch_us": 100}),
        pm.workload("llm-step", model="llama-3.2-1b", calls=1),
    )
    one, three = pm.predict(chip, work), pm.predict(chip, work.replace({"calls": 3}))
    assert three.time_s == pytest.approx(
        float(3 * one.time_s - hidden_launches * one.time_by_operator_s["launch"]), rel=1e-5
    )


def test_the_default_profile_mentions_the_measured_software(cli):
    command = ("predict", "rebel100", "llm-step", "model=llama-3.2-1b", "batch=4", "context_tokens=128")
    found, measured = cli.json(*command), cli.json(*command, "--software", "vllm-rbln")
    assert found["measured_software_time_s"] == {"vllm-rbln": pytest.approx(measured["time_s"])}
    assert measured["time_s"] == pytest.approx(2460e-6, rel=0.05) and "measured_software_time_s" not in measured
    assert any("--software vllm-rbln" in note for note in found["notes"])
