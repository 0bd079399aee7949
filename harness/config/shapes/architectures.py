"""A language model's dimensions, under the names of Hugging Face's config.json: built in, or read from that file."""

import json
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from harness.errors import HarnessError

MAX_BYTES = 4 * 2**20
CONFIG_NAME = "config.json"

# The layers of these types are known. Another type may have the same keys and other layers, so it is refused.
DENSE_TYPES = ("llama", "mistral", "phi3", "qwen2", "qwen3")
ALL_EXPERTS_TYPES = ("gpt_oss", "mixtral")  # Every block has routed experts, and no other MLP.
QWEN_EXPERTS_TYPES = ("qwen2_moe", "qwen3_moe")
LATENT_ATTENTION_TYPES = ("deepseek_v2", "deepseek_v3", "kimi_k2")
MODEL_TYPES = sorted((*DENSE_TYPES, *ALL_EXPERTS_TYPES, *QWEN_EXPERTS_TYPES, *LATENT_ATTENTION_TYPES))

Size = Annotated[int, Meta(ge=1, le=2**24)]
SizeOrZero = Annotated[int, Meta(ge=0, le=2**24)]


class Architecture(Struct, kw_only=True):
    """The keys of a config.json that give the shapes of its dense layers."""

    model_type: str
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Annotated[int, Meta(ge=1, le=10_000)]
    num_attention_heads: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    # DeepSeek's latent attention
    q_lora_rank: Size | None = None
    kv_lora_rank: Size | None = None
    qk_nope_head_dim: Size | None = None
    qk_rope_head_dim: Size | None = None
    v_head_dim: Size | None = None
    # DeepSeek's experts
    moe_intermediate_size: Size | None = None
    n_shared_experts: SizeOrZero | None = None
    first_k_dense_replace: SizeOrZero | None = None
    moe_layer_freq: Size = 1
    # Qwen's experts
    shared_expert_intermediate_size: SizeOrZero | None = None
    decoder_sparse_step: Size = 1
    mlp_only_layers: list[int] | None = None

    def needed(self, key: str) -> int:
        """Return a dimension that this type of model must have, or raise ValueError."""
        value = getattr(self, key)
        if value is None:
            raise ValueError(f"a {self.model_type} model needs `{key}`")
        return value


def _grouped(model_type: str, *, hidden: int, mlp: int, blocks: int, heads: int, kv: int, head: int) -> Architecture:
    """Return a model with grouped-query attention."""
    return Architecture(
        model_type=model_type,
        hidden_size=hidden,
        intermediate_size=mlp,
        num_hidden_layers=blocks,
        num_attention_heads=heads,
        num_key_value_heads=kv,
        head_dim=head,
    )


_DEEPSEEK_R1 = Architecture(
    model_type="deepseek_v3",
    hidden_size=7168,
    intermediate_size=18432,
    num_hidden_layers=61,
    num_attention_heads=128,
    q_lora_rank=1536,
    kv_lora_rank=512,
    qk_nope_head_dim=128,
    qk_rope_head_dim=64,
    v_head_dim=128,
    moe_intermediate_size=2048,
    n_shared_experts=1,
    first_k_dense_replace=3,
)
BUILT_IN_MODELS = {
    "deepseek-r1": _DEEPSEEK_R1,
    "deepseek-v3": _DEEPSEEK_R1,
    "kimi-k2": replace(_DEEPSEEK_R1, model_type="kimi_k2", num_attention_heads=64, first_k_dense_replace=1),
    "llama3-8b": _grouped("llama", hidden=4096, mlp=14336, blocks=32, heads=32, kv=8, head=128),
    "llama3-70b": _grouped("llama", hidden=8192, mlp=28672, blocks=80, heads=64, kv=8, head=128),
    "llama3-405b": _grouped("llama", hidden=16384, mlp=53248, blocks=126, heads=128, kv=8, head=128),
    "gpt-oss-20b": _grouped("gpt_oss", hidden=2880, mlp=2880, blocks=24, heads=64, kv=8, head=64),
    "gpt-oss-120b": _grouped("gpt_oss", hidden=2880, mlp=2880, blocks=36, heads=64, kv=8, head=64),
    "qwen3-235b": _grouped("qwen3_moe", hidden=4096, mlp=12288, blocks=94, heads=64, kv=4, head=128),
}


def built_in_name(text: str) -> str | None:
    """Return the built-in model that the text names, whatever its letter case and punctuation."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    return next((name for name in BUILT_IN_MODELS if letters(name) == letters(text)), None)


def read_architecture(path: Path) -> Architecture:
    """Return the language model in a config.json, or in the one in a folder. Raise HarnessError with the cause."""
    if path.is_dir():
        path = path / CONFIG_NAME
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise HarnessError(f"{path}: a {CONFIG_NAME} may have at most {MAX_BYTES // 2**20} MiB.")
        config = json.loads(content)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read this model: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise HarnessError(f"{path}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise HarnessError(f"{path}: not JSON text. Name a model's {CONFIG_NAME}.") from None

    if isinstance(config, dict):
        config = config.get("text_config") or config  # A model that also takes images nests its language model.
    if not isinstance(config, dict) or "model_type" not in config:
        raise HarnessError(f"{path}: this has no `model_type`, so it is not a model's {CONFIG_NAME}.")
    if config["model_type"] not in MODEL_TYPES:
        raise HarnessError(
            f"{path}: the harness does not know the layers of a {str(config['model_type'])[:40]!r} model, "
            f"only those of {', '.join(MODEL_TYPES)}. Give its shapes with --shape."
        )
    try:
        return msgspec.convert(config, Architecture, strict=False)
    except msgspec.ValidationError as error:
        raise HarnessError(f"{path}: {error}.") from None
