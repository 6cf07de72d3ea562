"""The fields of a model's config, under any of the names that families give them."""

from collections.abc import Mapping
from typing import Any

from perfmodel.core.errors import InputError, quoted
from perfmodel.core.fields import Quantity
from perfmodel.formats.documents import as_table
from perfmodel.formats.values import read_value
from perfmodel.workloads.common import LARGEST_COUNT

_OTHER_NAMES = {
    "hidden_size": "n_embd n_embed d_model",
    "num_hidden_layers": "n_layer n_layers num_layers",
    "num_attention_heads": "n_head n_heads num_heads attention_heads",
    "num_key_value_heads": "num_kv_heads n_head_kv num_attention_groups attn_config.kv_n_heads",
    "head_dim": "kv_channels attention_head_dim",
    "intermediate_size": "n_inner dff ffn_dim ffn_hidden_size ffn_config.ffn_hidden_size",
    "max_position_embeddings": "n_positions max_seq_len",
    "hidden_act": "activation_function",
    "sliding_window": "sliding_window_size window_size",
    "sliding_window_pattern": "global_attn_every_n_layers",
    "num_local_experts": "num_experts n_routed_experts moe_num_experts ffn_config.moe_num_experts",
    "num_experts_per_tok": "experts_per_token num_experts_per_token moe_k moe_topk moe_top_k top_k_experts "
    "ffn_config.moe_top_k",
    "moe_intermediate_size": "expert_intermediate_size",
    "n_shared_experts": "num_shared_experts moe_num_shared_experts num_shared_expert",
    "shared_expert_intermediate_size": "shared_intermediate_size moe_shared_expert_intermediate_size share_expert_dim",
    "dense_intermediate_size": "intermediate_size_mlp",
    "first_k_dense_replace": "moe_layer_start_index num_dense_layers",
    "decoder_sparse_step": "interleave_moe_layer_step moe_layer_interval",
    "moe_latent_size": "routed_expert_hidden_size",
    "attention_bias": "use_qkv_bias qkv_bias add_qkv_bias",
    "expansion_ratio": "intermediate_multiple_size",
    "multi_query": "multi_query_attention",
    "mamba_num_heads": "mamba_n_heads",
    "mamba_head_dim": "mamba_d_head",
    "ssm_state_size": "mamba_d_state state_size",
    "n_groups": "mamba_n_groups",
    "conv_kernel": "mamba_d_conv",
    "expand": "mamba_expand",
    "mamba_ssm_dtype": "mamba_ssm_cache_dtype",
    "time_step_rank": "mamba_dt_rank",
    "linear_attn_config.head_dim": "linear_head_dim",
    "linear_attn_config.num_heads": "linear_num_heads",
    "linear_attn_config.short_conv_kernel_size": "linear_conv_kernel_dim",
    "attn_output_gate": "attention_output_gate mla_use_output_gate use_attention_gate",
    "use_conv_bias": "mamba_conv_bias",
}
_OPENED = ("attn_config", "ffn_config", "linear_attn_config", "sparse_attention_config", "attention_other_setting")
"""Tables whose entries are read under dotted names."""


class Config:
    """A field that is null counts as absent. Two names for one field must agree.

    `defaults` are those of the family's code, for fields that a config may leave out.
    """

    def __init__(self, fields: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> None:
        tables = {key: fields[key] for key in _OPENED if isinstance(fields.get(key), dict)}
        inner = {f"{key}.{name}": value for key, table in tables.items() for name, value in table.items()}
        self.fields = {key: each for key, each in {**fields, **inner}.items() if each is not None and key not in tables}
        self._spellings = {_letters(key): key for key in self.fields}
        self._defaults = {key: value for key, value in (defaults or {}).items() if key not in fields}
        self.read = set[str]()
        """The fields that have been asked for."""

    def has(self, key: str) -> bool:
        return self.get(key) is not None

    def states(self, key: str) -> bool:
        """Whether the config itself gives the field, and not its family's defaults."""
        return self._found(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        return self._defaults.get(key, default) if (name := self._found(key)) is None else self.fields[name]

    def count(self, key: str, default: int | None = None, *, least: int = 1, layer: int | None = None) -> int:
        """With `layer`, the field may also list a count for each."""
        if (value := self.get(key)) is None:
            if default is None:
                raise InputError(f"{key} is missing. Is this a decoder's whole config.json?")
            return default
        name = self._found(key) or key
        if isinstance(value, list) and layer is not None:
            if layer >= len(value):
                raise InputError(f"{name} must list one entry for each layer, but is {quoted(value)}.")
            value = value[layer]
        return int(read_value(name, value, Quantity("count", "parts of the model", least, LARGEST_COUNT)))

    def ratio(self, key: str, default: float) -> float:
        return float(read_value(key, self.get(key, default), Quantity("shape", "ratio", 1e-3, 1e3)))

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise InputError(f"{self._found(key)} must be true or false, not {quoted(value)}.")
        return value

    def for_each_layer(self, key: str, layers: int) -> list[Any] | None:
        """A list may go on over the layers that predict further tokens."""
        if (values := self.get(key)) is None:
            return None
        further = self.count("num_nextn_predict_layers", 0, least=0)
        if not (isinstance(values, list) and len(values) in (layers, layers + further)):
            raise InputError(f"{key} must list one entry for each of the {layers} layers, but is {quoted(values)}.")
        return values[:layers]

    def of_layer(self, place: int) -> "Config":
        """With what `per_layer_config` says of one layer, which it may number with leading zeros."""
        listed = as_table("per_layer_config", self.get("per_layer_config", {}))
        own = next((each for key, each in listed.items() if str(key).lstrip("0") == str(place).lstrip("0")), None)
        if own is None:
            return self
        defaults = {key: each for key, each in self._defaults.items() if not key.startswith("global_")}
        changed = Config(self.fields | as_table("per_layer_config", own), defaults)
        changed.read = self.read
        return changed

    def places(self, key: str) -> list[Any]:
        """A list of layers' numbers, which may be written as text with commas."""
        values = self.get(key, [])
        if isinstance(values, str) and values.replace(",", "").isdecimal():
            return [int(each) for each in values.split(",") if each]
        if not isinstance(values, list):
            raise InputError(f"{key} must be a list, not {quoted(values)}.")
        return values

    def _found(self, key: str) -> str | None:
        """Configs hold many keys that don't matter here, so a near miss would otherwise fall back on a default."""
        names = [name for name in (key, *_OTHER_NAMES.get(key, "").split()) if name in self.fields]
        if other := next((name for name in names[1:] if self.fields[name] != self.fields[names[0]]), None):
            first, second = (quoted(self.fields[name]) for name in (names[0], other))
            raise InputError(f"{names[0]} ({first}) and {other} ({second}) contradict each other. Remove one.")
        if not names and _letters(key) in self._spellings:
            raise InputError(f"{quoted(self._spellings[_letters(key)])} must be spelt {key}.")
        self.read.update(names)
        return names[0] if names else None


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))
