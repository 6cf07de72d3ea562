"""Reads a model: a preset, a Hugging Face `config.json`, a GGUF file, or a model's id on the Hub."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, located, quoted
from perfmodel.formats.documents import as_table, as_text, find, read_json, read_toml
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.gguf_header import is_gguf, read_header
from perfmodel.formats.models.gguf_model import config_of, with_stored_formats
from perfmodel.formats.models.hub import QUANTISATION_FILES, fetch_config, fetch_quantisation
from perfmodel.formats.models.model_families import FAMILIES, UNMODELLED, Family
from perfmodel.formats.models.model_layers import read_layers
from perfmodel.formats.models.quantisation import quantised
from perfmodel.formats.models.small_parameters import small_parameters
from perfmodel.formats.models.unread_keys import EXPORT_ADVICE, refuse_encoders, refuse_unread
from perfmodel.formats.models.weight_formats import UnknownFormatError
from perfmodel.workloads.llm.decoder import Decoder
from perfmodel.workloads.llm.presets import MODELS

_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}")
_LANGUAGE_MODELS = ("thinker_config", "text_config", "llm_config", "language_config")


def load_model(model: object, beside: Path = Path()) -> Decoder:
    """An id such as `openai/gpt-oss-20b` is asked of the Hub only if no folder here has its first name."""
    if isinstance(model, Decoder):
        return model
    if isinstance(model, Mapping):
        return _decoder(as_text("name", model.get("name", model.get("model_type", "model"))), dict(model), {})
    if isinstance(model, str) and model.lower() in MODELS:
        return MODELS[model.lower()]
    if isinstance(model, str | os.PathLike):
        if is_gguf(own := beside / os.path.expanduser(model)):  # noqa: PTH111 (Path's raises for an unknown user)
            return _from_gguf(own)
        _refuse_weights(own)
    is_id = isinstance(model, str) and _HUB_ID.fullmatch(model) and not model.lower().endswith(".json")
    if is_id and not (beside / str(model)).parent.exists():
        path, name, doubt = fetch_config(str(model)), str(model), fetch_quantisation(str(model))
    else:
        path, doubt = find("model", model, dict.fromkeys(MODELS, Path()), beside), ""
        if path.is_dir() and not (path / "config.json").exists() and (files := sorted(path.glob("*.gguf"))):
            raise InputError(f"{path} has no config.json. Name one of its GGUF files, such as {files[0].name}.")
        path = path / "config.json" if path.is_dir() else path
        name = path.absolute().parent.name if path.name == "config.json" else path.stem
    document, stated = read_json(path), _quantisation_beside(path)
    with located(path):
        found = _decoder(as_text("the file's name", name), as_table("a model's config", document), stated)
    if doubt and not (found.checkpoint or found.unread_quantisation):
        unread = f"may be quantised, as {doubt}"
        return dataclasses.replace(found, unread_quantisation=unread, notes=(*found.notes, f"{name} {unread}."))
    return found


def _quantisation_beside(config: Path) -> dict[str, Any]:
    """That of config.json is hf_quant_config.json, and that of NAME_config.json is NAME_hf_quant_config.json."""
    paths = (config.with_name(config.name.removesuffix("config.json") + name) for name in QUANTISATION_FILES)
    if not config.name.endswith("config.json") or (path := next(filter(Path.is_file, paths), None)) is None:
        return {}
    document = read_json(path)
    with located(path):
        table = as_table("it", document)
        usual = dict(zip(QUANTISATION_FILES[1:], ("gptq", "awq"), strict=True)).get(path.name)
        return ({"quant_method": usual} if usual else {}) | as_table("quantization", table.get("quantization", table))


def _refuse_weights(path: Path) -> None:
    if path.suffix.lower() == ".safetensors":
        raise InputError(
            f"{quoted(str(path))} holds weights in the safetensors format, which does not say what model they form. "
            "Give the config.json beside it."
        )
    with suppress(OSError, ValueError):  # whoever reads it next says what is wrong with it
        if path.is_dir() and not (path / "config.json").exists() and (found := min(path.glob("*.gguf"), default=None)):
            raise InputError(
                f"{quoted(str(path))} has no config.json. Give one of its GGUF files, such as {found.name}."
            )


def _from_gguf(path: Path) -> Decoder:
    with located(path):
        header = read_header(path)
        return with_stored_formats(_decoder(as_text("the file's name", path.stem), config_of(header), {}), header)


@functools.cache
def _family_defaults() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("family_defaults.toml"))


def _config(kind: str, fields: Mapping[str, Any], family: Family) -> Config:
    config = Config(fields, {**family.defaults, **_family_defaults().get(kind, {})})
    if missing := [key for key in _family_defaults().get(kind, {}).get("required", ()) if not config.has(key)]:
        raise InputError(f"{missing[0]} is missing, and model_type {quoted(kind)} fills it in by its own rule. Add it.")
    return config


def _decoder(name: str, whole: dict[str, Any], beside: Mapping[str, Any]) -> Decoder:
    fields, own = whole, whole
    while key := next((key for key in _LANGUAGE_MODELS if own.get(key) is not None), None):
        own = as_table(key, own[key])
        fields = fields | own
    refuse_encoders(fields)
    kind, notes = str(fields.get("model_type")).removesuffix("_text"), []
    if kind in UNMODELLED:
        raise InputError(f"model_type {quoted(kind)} has {UNMODELLED[kind]}, which we do not model. {EXPORT_ADVICE}")
    if kind == "falcon" and "num_kv_heads" in fields:  # transformers also writes the number that results
        fields = fields | {"num_key_value_heads": None}
    family = FAMILIES.get("llama" if kind.startswith("llava") else kind)
    if family is None:
        family, layout = _layout_of_unknown(Config(fields))
        notes.append(f"model_type {quoted(fields.get('model_type'))} is read as having {layout}'s layout.")
    if "hidden_size" in family.defaults and own is whole:  # only a model inside another leaves out its main sizes
        family = family._replace(defaults={})
    config = _config(kind, fields, family)
    hidden, vocab = config.count("hidden_size"), config.count("padded_vocab_size", 0) or config.count("vocab_size")
    layers = read_layers(config, family, hidden)
    small = small_parameters(config, family, hidden, vocab, layers)
    max_tokens, tied = config.count("max_position_embeddings", 0), config.flag("tie_word_embeddings", family.tied)
    if config.count("word_embed_proj_dim", hidden) != hidden:
        raise InputError("word_embed_proj_dim makes the embedding narrower than the layers, which we do not model.")
    refuse_unread(config, own.keys() - {"vocab_size"}, is_known=not notes)
    if own is not whole or config.has("vision_config"):
        notes.append("Only the language model is counted, not the towers for images or sound.")
    if config.get("num_nextn_predict_layers") or config.get("use_mtp") or config.get("mtp_num_hidden_layers"):
        notes.append("The layers for predicting further tokens are not counted.")
    model = Decoder(name, hidden, vocab, layers, small, tied, max_tokens or None, notes=tuple(notes))
    stated = as_table("quantization_config", fields.get("quantization_config") or fields.get("quantization") or {})
    if not (stated := stated | dict(beside)):
        return model
    try:
        with located("its quantisation"):
            is_beside = "experts beside" in family.quirks and model.experts is not None
            layers, checkpoint = quantised(stated, config.get("expert_dtype"), layers, hidden, experts_beside=is_beside)
    except UnknownFormatError as error:
        return dataclasses.replace(model, unread_quantisation=f"is quantised, but {error}")
    return dataclasses.replace(model, layers=layers, checkpoint=checkpoint)


def _layout_of_unknown(config: Config) -> tuple[Family, str]:
    activation = config.get("hidden_activation", config.get("hidden_act", "silu"))
    if str(activation).strip().lower() in ("silu", "swish", "swiglu"):
        return Family(), "Llama"
    if "n_embd" in config.fields and not config.has("rotary_dim"):
        return FAMILIES["gpt2"], "GPT-2"
    raise InputError(
        f"model_type {quoted(config.get('model_type'))} has a feed-forward network other than SwiGLU "
        f"({quoted(activation)}), and the config does not say whether it is gated. {EXPORT_ADVICE}"
    )
