"""Models from the Hub, with its client's own errors and cache, but without its network."""

import functools
import json

import pytest

import perfmodel as pm
from tests.formats.test_model_configs import LLAMA, M, R, counts

hub = pytest.importorskip("huggingface_hub")
errors = pytest.importorskip("huggingface_hub.errors")
COMMIT, FP8 = "0" * 40, {"quantization": {"quant_algo": "FP8"}}


@pytest.fixture
def cache(write, tmp_path, monkeypatch):
    """Write a file into the client's cache or, without contents, its record that there is no such file."""
    write("models--maker--tiny/refs/main", COMMIT)
    for name, options in (("hf_hub_download", {"local_files_only": True}), ("try_to_load_from_cache", {})):
        monkeypatch.setattr(hub, name, functools.partial(getattr(hub, name), cache_dir=tmp_path, **options))
    return lambda file, contents=None: write(
        f"models--maker--tiny/{'snapshots' if contents else '.no_exist'}/{COMMIT}/{file}", json.dumps(contents)
    )


@pytest.fixture
def serve(cache, monkeypatch):
    def start(files):
        def download(model_id, file):
            if isinstance(answer := files.get(file, errors.EntryNotFoundError("404")), Exception):
                raise answer
            return cache(file, answer)

        monkeypatch.setattr(hub, "hf_hub_download", download)

    return start


@pytest.mark.parametrize(
    ("files", "layer_bytes"),
    [({}, 2 * M), ({"hf_quant_config.json": FP8}, M), ({"quantize_config.json": {"bits": 8, "group_size": -1}}, M)],
)
def test_each_file_on_quantisation_is_fetched(serve, files, layer_bytes):
    serve({"config.json": LLAMA} | files)
    assert counts("maker/tiny")["weight_bytes"] == layer_bytes + 2 * R


def test_a_refusal_is_not_taken_for_a_missing_file(serve):
    refusal = errors.LocalEntryNotFoundError("not in the cache")
    refusal.__cause__ = OSError("403 Forbidden")
    serve({"config.json": LLAMA, "hf_quant_config.json": refusal})
    with pytest.raises(pm.InputError, match=r"may be quantised.*hf_quant_config\.json.*403 Forbidden.*Give the type"):
        counts("maker/tiny")
    serve({"config.json": LLAMA | {"quantization_config": {"quant_method": "fp8"}}, "hf_quant_config.json": refusal})
    assert counts("maker/tiny")["weight_bytes"] == M + 2 * R


def test_offline_a_cached_config_is_enough_only_with_a_type_or_a_record_of_the_other_file(cache):
    cache("config.json", LLAMA)
    with pytest.raises(pm.InputError, match="may be quantised"):
        counts("maker/tiny")
    step = pm.workload("llm-step", model="maker/tiny", weight_dtype="fp8")
    assert any("may be quantised" in note for note in step.notes())
    cache("hf_quant_config.json")
    assert counts("maker/tiny")["weight_bytes"] == 2 * (M + R)
