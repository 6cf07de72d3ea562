"""Holds the parameters that we read from configs against those of transformers' own classes, built without weights.

    pip install -e ".[torch]" transformers
    python experiments/config_counts.py [CONFIG.json...]

Without files, it takes the default config of every causal language model in transformers. Exits with 1 if any config
that we accept is off by over 0.5%.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from perfmodel.core.errors import InputError
from perfmodel.formats.models.model_config import load_model

TOLERANCE = 0.005


def configs(paths: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from ((Path(path).name, json.loads(Path(path).read_text())) for path in paths)
    for kind in () if paths else MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        try:
            yield kind, json.loads(transformers.AutoConfig.for_model(kind).to_json_string(use_diff=False))
        except Exception:  # some have no defaults
            continue


def their_count(fields: dict[str, Any]) -> int | None:
    """Of the language model alone. None if transformers cannot build it without code from the Hub."""
    own = {key: each for key, each in (fields.get("text_config") or fields).items() if key != "quantization_config"}
    own.setdefault("tie_word_embeddings", fields.get("tie_word_embeddings"))
    own = {key: each for key, each in own.items() if each is not None or key != "tie_word_embeddings"}
    try:
        config = transformers.AutoConfig.for_model(own.pop("model_type").replace("kimi_k2", "deepseek_v3"), **own)
        with torch.device("meta"):
            return sum(map(torch.numel, transformers.AutoModelForCausalLM.from_config(config).parameters()))
    except Exception:  # it raises whatever the class's code does
        return None


def main() -> None:
    transformers.logging.set_verbosity_error()
    verdicts = Counter[str]()
    for name, fields in configs(sys.argv[1:]):
        try:
            ours = load_model(fields).parameters
        except InputError as error:
            verdicts["refused"] += 1
            print(f"{name}: refused: {str(error).partition('. Export')[0]}")
            continue
        theirs = their_count(fields)
        verdict = (
            "not built by transformers"
            if theirs is None
            else "agree"
            if abs(ours / theirs - 1) <= TOLERANCE
            else "wrong"
        )
        verdicts[verdict] += 1
        if verdict != "agree":
            print(f"{name}: {verdict}: {ours:,}" + (f" against {theirs:,}" if theirs else ""), flush=True)
    print(dict(verdicts))
    sys.exit(verdicts["wrong"] > 0)


if __name__ == "__main__":
    main()
