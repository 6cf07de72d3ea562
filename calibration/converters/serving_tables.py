"""Adds to the tables of serving runs what they do not say: how their benchmark ran.

That is inferred from its public launch scripts (github.com/SemiAnalysisAI/InferenceX at ac1998a and b562888). Each
client sends ten requests, whose lengths are uniform from 0.8 of the stated ones. TensorRT-LLM holds prompts for up to
20 steps, but only at 1,024 tokens in and out on fewer than eight devices.
"""

import csv
from pathlib import Path

from converters.csv_rows import read_rows

HABITS = {"requests_per_client": "10", "length_ratio": "0.8"}


def with_habits(row: dict[str, str]) -> dict[str, str]:
    lengths = row["input_tokens"], row["output_tokens"]
    holds = row["framework"] == "trtllm" and lengths == ("1024", "1024") and int(row.get("tp", 8)) < 8
    return row | HABITS | {"hold_steps": "20" if holds else "0"}


def write_serving_tables(reference: Path, folder: Path) -> None:
    for name in ("workloads/llm_serving.csv", "clusters/serving_experts.csv"):
        rows = list(map(with_habits, read_rows(reference / name)))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
