"""Derive a model's dense GEMMs from its dimensions, fused and divided among GPUs as vLLM and SGLang do it."""

from harness.config.shapes.architectures import (
    ALL_EXPERTS_TYPES,
    DENSE_TYPES,
    LATENT_ATTENTION_TYPES,
    QWEN_EXPERTS_TYPES,
    Architecture,
)
from harness.model.sweeps import Layer


def dense_layers(model: Architecture, tp: int) -> list[Layer]:
    """Return the layers that each of `tp` GPUs runs. Raise ValueError if `tp` does not divide one of them."""
    if model.model_type in LATENT_ATTENTION_TYPES:
        layers = _latent_attention(model, tp)
    else:
        layers = _grouped_attention(model, tp)
    with_experts = _blocks_with_experts(model)
    layers += _gated_mlp(model, "", model.intermediate_size, model.num_hidden_layers - with_experts, tp)
    layers += _gated_mlp(model, "shared_", _shared_expert_width(model), with_experts, tp)
    return layers


def parts_left_out(model: Architecture) -> list[str]:
    """Return the parts of the model that multiply matrices, and are not among its dense layers."""
    parts = ["attention itself", "the output head"]
    if _blocks_with_experts(model):
        parts = ["the routed experts", "their router", *parts]
    return parts


def _grouped_attention(model: Architecture, tp: int) -> list[Layer]:
    head_size = model.head_dim or model.hidden_size // model.num_attention_heads
    heads = _share(model.num_attention_heads, tp, "attention heads")
    all_kv_heads = model.num_key_value_heads or model.num_attention_heads
    # With more GPUs than key-value heads, each GPU has a copy of one.
    kv_heads = 1 if tp % all_kv_heads == 0 else _share(all_kv_heads, tp, "key-value heads")
    blocks = model.num_hidden_layers
    return [
        Layer(name="qkv_proj", n=(heads + 2 * kv_heads) * head_size, k=model.hidden_size, count=blocks),
        Layer(name="o_proj", n=model.hidden_size, k=heads * head_size, count=blocks),
    ]


def _latent_attention(model: Architecture, tp: int) -> list[Layer]:
    """Return the projections of DeepSeek's attention. Every GPU does the whole of those into the latent space."""
    heads = _share(model.num_attention_heads, tp, "attention heads")
    kv_rank = model.needed("kv_lora_rank")
    plain = model.needed("qk_nope_head_dim")
    rotary = model.needed("qk_rope_head_dim")
    value = model.needed("v_head_dim")
    hidden = model.hidden_size
    if model.q_lora_rank:
        sizes = {
            "qkv_a_proj": (model.q_lora_rank + kv_rank + rotary, hidden),
            "q_b_proj": (heads * (plain + rotary), model.q_lora_rank),
        }
    else:
        sizes = {"q_proj": (heads * (plain + rotary), hidden), "kv_a_proj": (kv_rank + rotary, hidden)}
    sizes["kv_b_proj"] = (heads * (plain + value), kv_rank)
    sizes["o_proj"] = (hidden, heads * value)
    return [Layer(name=name, n=n, k=k, count=model.num_hidden_layers) for name, (n, k) in sizes.items()]


def _gated_mlp(model: Architecture, prefix: str, width: int, count: int, tp: int) -> list[Layer]:
    """Return the two layers of an MLP that `count` blocks have, or none if there is no such MLP."""
    if not width or not count:
        return []
    own_width = _share(width, tp, f"input columns of {prefix}down_proj")
    return [
        Layer(name=f"{prefix}gate_up_proj", n=2 * own_width, k=model.hidden_size, count=count),
        Layer(name=f"{prefix}down_proj", n=model.hidden_size, k=own_width, count=count),
    ]


def _blocks_with_experts(model: Architecture) -> int:
    """Return how many blocks have routed experts in place of a dense MLP."""
    blocks = range(model.num_hidden_layers)
    if model.model_type in DENSE_TYPES:
        return 0
    if model.model_type in ALL_EXPERTS_TYPES:
        return len(blocks)
    if model.model_type in QWEN_EXPERTS_TYPES:
        dense = set(model.mlp_only_layers or ())
        return sum(block not in dense and (block + 1) % model.decoder_sparse_step == 0 for block in blocks)
    first = model.needed("first_k_dense_replace")
    return sum(block >= first and block % model.moe_layer_freq == 0 for block in blocks)


def _shared_expert_width(model: Architecture) -> int:
    """Return the width of the MLP that every token passes beside its routed experts, or 0 if there is none."""
    if model.model_type in LATENT_ATTENTION_TYPES and model.n_shared_experts:
        return model.n_shared_experts * model.needed("moe_intermediate_size")
    if model.model_type in QWEN_EXPERTS_TYPES:
        return model.shared_expert_intermediate_size or 0
    return 0


def _share(total: int, tp: int, what: str) -> int:
    if total % tp:
        raise ValueError(f"TP {tp} does not divide the {total} {what}")
    return total // tp
