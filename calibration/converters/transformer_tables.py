"""Exports the transformers of transformer_steps.csv and ATOM's two MLPerf models, and writes their rows as tables."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from converters.csv_rows import read_rows, write_rows
from converters.timm_models import exported, images, save_once, timm_model

SQUAD_TOKENS = 384
"""MLPerf pads each question and passage to this length. Whether ATOM's run did is not known."""
OFFLINE_BATCH = 64
"""Assumed. MLPerf's offline run gives only a rate."""


def write_transformer_table(reference: Path, out: Path) -> Counter[str]:
    """Return how many rows were left out for each reason."""
    kept, left_out = [], Counter[str]()
    for row in read_rows(reference / "networks" / "transformer_steps.csv"):
        if row["framework"] == "megatron-accelerate":
            left_out["the run is on four GPUs"] += 1
        elif row["model"].startswith("switch"):
            left_out["the table does not describe this encoder-decoder"] += 1
        else:
            has_own_head = row["model"].startswith("bert") and row["phase"] == "training"
            path = out.with_name(f"{row['model']}{'-pretraining' * has_own_head}.pt2")
            save_once(path, partial(_exported, row, int(row["seq_len"])))
            kept.append(row | {"file": path.name, "optimizer": "none"})
    write_rows(kept, out)
    return left_out


def write_atom_table(reference: Path, out: Path) -> None:
    bert = {
        "model": "bert",
        "phase": "",
        "layers": "24",
        "hidden": "1024",
        "heads": "16",
        "ffn": "4096",
        "vocab": "30522",
    }
    save_once(out.with_name("resnet50.pt2"), lambda: exported(timm_model("resnet50"), images(224)))
    save_once(out.with_name("bert_large-squad.pt2"), partial(_exported, bert, SQUAD_TOKENS))
    rows = []
    for row in read_rows(reference / "networks" / "atom_mlperf.csv"):
        samples = 1 if row["batch"] else OFFLINE_BATCH
        rows.append(
            {key: row[key] for key in ("device", "model", "scenario", "dtype")}
            | {"file": "resnet50.pt2" if row["model"] == "resnet50" else "bert_large-squad.pt2"}
            | {"batch": row["batch"] or str(samples), "latency_ms": str(float(row["latency_ms"]) * samples)}
        )
    write_rows(rows, out)


def _transformer(row: dict[str, str]) -> torch.nn.Module:
    """With attention in pieces, as it was measured. The GPT-3 models are GPT-2's code at other sizes."""
    layers, hidden, heads, ffn, vocab = (int(row[key]) for key in ("layers", "hidden", "heads", "ffn", "vocab"))
    shape: dict[str, Any] = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    shape |= {"vocab_size": vocab, "max_position_embeddings": 2048, "attn_implementation": "eager", "use_cache": False}
    with torch.device("meta"):
        if row["model"].startswith("gpt"):
            return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_inner=ffn, **shape)).eval()
        if row["model"].startswith("opt"):
            return transformers.OPTForCausalLM(transformers.OPTConfig(ffn_dim=ffn, **shape)).eval()
        config = transformers.BertConfig(intermediate_size=ffn, **shape | {"max_position_embeddings": 512})
        heads_by_phase = {"training": "BertForPreTraining", "inference": "BertForSequenceClassification"}
        return getattr(transformers, heads_by_phase.get(row["phase"], "BertForQuestionAnswering"))(config).eval()


def _exported(row: dict[str, str], tokens: int) -> torch.export.ExportedProgram:
    return exported(_transformer(row), torch.zeros(2, tokens, dtype=torch.long, device="meta"))
