"""Holds what we take for a field that a config leaves out against what transformers' own classes take.

    pip install -e ".[torch]" transformers
    python experiments/config_defaults.py

Each field of each causal language model's default config is left out in turn. We must read what is left as we read
the config that transformers completes from it, or refuse it. Exits with 1 if any differs.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import transformers
from config_counts import configs

from perfmodel.core.errors import InputError
from perfmodel.formats.models.model_config import load_model

_LISTS = ("layer_types", "mlp_layer_types", "no_rope_layers", "per_layer_config")
_DERIVED = ("num_key_value_heads", "head_dim", "sliding_window")


def shape(fields: dict[str, Any]) -> object:
    """None if we refuse the config."""
    try:
        model = load_model(fields)
    except InputError:
        return None
    return model.layers, model.parameters


def completed(fields: dict[str, Any]) -> dict[str, Any]:
    own = json.loads(json.dumps(fields))
    try:
        return json.loads(
            transformers.AutoConfig.for_model(own.pop("model_type"), **own).to_json_string(use_diff=False)
        )
    except Exception:  # it raises whatever the class's code does
        return {}


def misread_fields(usual: dict[str, Any]) -> Iterator[str]:
    """A wider model, without its lists of layers, tells a fixed default from one that follows other fields."""
    wider = {key: each for key, each in usual.items() if key not in _LISTS}
    for key, factor in (("num_attention_heads", 2), ("hidden_size", 6)):
        wider |= {key: factor * wider[key]} if isinstance(wider.get(key), int) else {}
    expected = shape(usual)
    for key in usual.keys() - {"model_type"}:
        if shape({name: each for name, each in usual.items() if name != key}) not in (None, expected):
            yield key
    for key in _DERIVED:
        rest = {name: each for name, each in wider.items() if name != key}
        if (ours := shape(rest)) is not None and shape(completed(rest)) not in (None, ours):
            yield key


def main() -> None:
    transformers.logging.set_verbosity_error()
    read = [(kind, fields) for kind, fields in configs([]) if "text_config" not in fields and shape(fields)]
    wrong = {kind: sorted(keys) for kind, fields in read if (keys := set(misread_fields(fields)))}
    print(f"{len(read) - len(wrong)} of {len(read)} classes agree.", json.dumps(wrong))
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
