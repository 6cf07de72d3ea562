"""Fetches a model's config from the Hugging Face Hub, with the file that says how its checkpoint is quantised."""

from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError, quoted

QUANTISATION_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")
"""Of ModelOpt, and of the older checkpoints of GPTQ and AWQ."""


def fetch_config(model_id: str) -> Path:
    client = _client(model_id)
    try:
        return Path(client.hf_hub_download(model_id, "config.json"))
    except Exception as error:  # the client's errors, and those of its HTTP library, have no common base
        advice = "Log in if the model is gated, or give the path of its config.json."
        if "gguf" in model_id.lower():
            advice = "A repository of GGUF files seldom has one: give the id of the model from which they were made."
        raise InputError(
            f"there is no file {quoted(model_id)}, and the Hub gave no config for that id: {_reason(error)}. {advice}"
        ) from None


def fetch_quantisation(model_id: str) -> str:
    """Fetch the first of `QUANTISATION_FILES` that the model has. It lands beside the config.

    Return why we cannot tell whether there is one, or else an empty text. Only the Hub's own answer that a file does
    not exist, now or as the client has cached it, means that there is none.
    """
    client = _client(model_id)
    for file in QUANTISATION_FILES:
        try:
            client.hf_hub_download(model_id, file)
            break
        except Exception as error:
            errors = client.errors
            if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
                continue
            if client.try_to_load_from_cache(model_id, file) is None:
                return f"the Hub did not say whether it has the file {file}: {_reason(error)}"
            break  # an earlier run was told that it is missing, and went on to fetch any of the others
    return ""


def _client(model_id: str) -> Any:
    try:
        import huggingface_hub
    except ImportError:
        raise InputError(
            f"there is no file {quoted(model_id)}. To fetch it as a Hugging Face id, run this in the clone: "
            'pip install ".[hub]"'
        ) from None
    return huggingface_hub


def _reason(error: Exception) -> str:
    """The client reports a refusal, or being offline, as a file that is not cached, whose cause is the real error."""
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    return quoted(" ".join(str(cause).split())[:300])
