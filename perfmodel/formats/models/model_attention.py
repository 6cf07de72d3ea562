"""The attention of one layer of a model's config."""

from perfmodel.core.errors import InputError
from perfmodel.formats.models.config_fields import Config
from perfmodel.formats.models.model_families import Family
from perfmodel.workloads.llm.layers import Compressed, Heads, Indexer, Latent

_INDEXED_RATIO = 4
"""DeepSeek-V4 picks among the entries that are compressed this little, and reads all others."""
_RATIOS = {"sliding_attention": 0, "compressed_sparse_attention": 4, "heavily_compressed_attention": 128}


def read_heads(config: Config, family: Family, hidden: int, place: int, layers: int, *, local: bool) -> Heads:
    """A `local` layer sees only a window or a chunk."""
    if config.has("o_lora_rank"):
        return _compressed(config, place, layers)
    window = (
        config.count("sliding_window" if config.get("sliding_window") else "attention_chunk_size") if local else None
    )
    queries = _of_kind(config, "num_attention_heads", None, place, local=local)
    if config.get("kv_lora_rank"):
        rope_dim, q_rank = config.count("qk_rope_head_dim", least=0), config.count("q_lora_rank", 0, least=0)
        latent = Latent(
            q_rank or None, config.count("kv_lora_rank"), rope_dim, config.count("v_head_dim", hidden // queries)
        )
        config.read |= {"head_dim", "qk_head_dim", "num_key_value_heads"}  # which latent attention does not use
        heads = Heads(queries, queries, config.count("qk_nope_head_dim") + rope_dim, window, latent)
    else:
        heads = _plain(config, family, hidden, queries, place, local=local)._replace(window=window)
    gate_width = heads.value_width * config.flag("attn_output_gate") or int(config.flag("use_head_wise_attn_gate"))
    borrows = place >= layers - config.count("num_kv_shared_layers", 0, least=0)
    return heads._replace(
        gate_width=queries * gate_width,
        keys="borrowed" if borrows else heads.keys,
        indexer=_indexer(config, place, layers),
    )


def _of_kind(config: Config, key: str, default: int | None, place: int, *, local: bool) -> int:
    """Families give one kind of layer other shapes under other names."""
    if local:
        other = key.replace("num_key_value_heads", "num_attention_groups")
        names = [f"swa_{key}", f"attention_other_setting.{other}"]
    else:
        names = [f"global_{key}", *[key.replace("num_", "num_global_")] * config.flag("attention_k_eq_v")]
    return config.count(
        next((name for name in (*names, f"{key}_per_layer") if config.has(name)), key), default, layer=place
    )


def _plain(config: Config, family: Family, hidden: int, queries: int, place: int, *, local: bool) -> Heads:
    is_falcon, shared = "falcon's heads" in family.quirks, config.count("multi_query_group_num", 1)
    has_one = config.flag("multi_query", is_falcon) or config.get("attn_config.attn_type") == "multiquery_attention"
    kv = _of_kind(config, "num_key_value_heads", shared if has_one else queries, place, local=local)
    if is_falcon and not config.has("n_head_kv"):  # the older architecture ignores num_kv_heads
        is_new = config.flag("new_decoder_architecture")
        kv = config.count("num_key_value_heads", queries) if is_new else 1 if has_one else queries
    is_default = not config.states("num_key_value_heads")
    kv = min(kv, queries) if is_default else kv
    if queries % kv:
        advice = " That is its family's default: add the right one." * is_default
        raise InputError(f"num_attention_heads ({queries}) must be a multiple of num_key_value_heads ({kv}).{advice}")
    if not config.has("head_dim") and hidden % queries:
        raise InputError(f"hidden_size ({hidden}) is no multiple of num_attention_heads ({queries}). Add head_dim.")
    dim = _of_kind(config, "head_dim", hidden // queries, place, local=local)
    value_dim = _of_kind(config, "v_head_dim", dim, place, local=local)
    heads = Heads(queries, kv, dim, value_dim=None if value_dim == dim else value_dim)
    return heads._replace(keys="also values") if config.flag("attention_k_eq_v") and not local else heads


def _indexer(config: Config, place: int, layers: int) -> Indexer | None:
    if config.has("index_topk"):
        kinds = config.for_each_layer("indexer_types", layers)
        every, offset = config.count("index_topk_freq", 1), config.count("index_skip_topk_offset", 2, least=0)
        has_own = kinds[place] == "full" if kinds else max(place - offset + 1, 0) % every == 0
        return Indexer(
            config.count("index_n_heads") * has_own, config.count("index_head_dim"), config.count("index_topk")
        )
    if config.has("sparse_attention_config.sparse_topk_blocks"):
        names = "num_index_heads", "index_dim", "topk_blocks", "block_size"
        heads, dim, blocks, tokens = (config.count(f"sparse_attention_config.sparse_{name}") for name in names)
        is_sparse = config.count("sparse_attention_config.sparse_attention_freq", 1, least=0, layer=place)
        return Indexer(heads, dim, blocks * tokens) if is_sparse else None
    return None


def _compressed(config: Config, place: int, layers: int) -> Heads:
    kinds = config.for_each_layer("layer_types", layers)
    ratio = config.count("compress_ratios", _RATIOS.get(str(kinds[place])) if kinds else None, least=0, layer=place)
    sizes = (config.count(key) for key in ("q_lora_rank", "o_groups", "o_lora_rank"))
    indexer, heads = (
        _indexer(config, place, layers),
        (config.count(key) for key in ("num_attention_heads", "num_key_value_heads", "head_dim")),
    )
    config.read.add("qk_rope_head_dim")  # part of head_dim
    return Heads(*heads)._replace(  # type: ignore[arg-type]
        window=config.count("sliding_window"),
        compressed=Compressed(ratio, *sizes),
        indexer=indexer if ratio == _INDEXED_RATIO else None,
    )
