"""A model's dimensions, as its GGUF header, its config.json or the catalog gives them."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**32)]
Layers = Annotated[int, Field(ge=0, le=1024)]
SLIDING_PERIODS = {
    **dict.fromkeys(["gpt-oss", "gemma2"], 2),
    **dict.fromkeys(["afmoe", "cohere2", "exaone-moe", "mellum", "muse-glimmer", "olmo2"], 4),
    "gemma3n": 5,
    "gemma3": 6,
    "plamo3": 8,
}
"""How often a layer attends fully, as llama.cpp assumes where a file has a window and no pattern.

In any other architecture, every layer is counted as full.
"""
HYBRID_PERIODS = dict.fromkeys(["qwen35", "qwen35moe", "qwen3next"], 4)


class Shape(BaseModel):
    """The dimensions of a model. The fields are explained in docs/models.md."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    layers: Layers
    width: Count
    feed_forward: Count
    heads: Count
    kv_heads: Count | tuple[Count, ...]
    head: Count
    vocabulary: Count
    context: Count
    value_head: Count | None = None
    tied: bool = False
    full: Layers | tuple[bool, ...] = 1
    window: Count = 0
    window_head: Count | None = None
    state: Count = 0
    state_width: Count = 0
    experts: Count = 0
    experts_used: Count = 0
    expert_width: Count = 0
    without_cache: Layers = 0
    drafting: Layers = 0

    def is_full(self, layer: int) -> bool:
        """Return whether `layer` attends to the whole context."""
        if isinstance(self.full, tuple):
            return layer >= len(self.full) or self.full[layer]
        return self.full > 0 and (layer + 1) % self.full == 0

    def kv_heads_of(self, layer: int) -> int:
        if isinstance(self.kv_heads, tuple):
            return self.kv_heads[layer] if layer < len(self.kv_heads) else max(self.kv_heads, default=0)
        return self.kv_heads

    def cached(self, layer: int) -> int:
        """Return how many numbers `layer` keeps in the cache for each token."""
        if layer >= self.layers - self.without_cache or (self.state and not self.window and not self.is_full(layer)):
            return 0
        if self.slides(layer) and self.window_head is not None:
            return self.kv_heads_of(layer) * 2 * self.window_head
        value_head = self.head if self.value_head is None else self.value_head
        return self.kv_heads_of(layer) * (self.head + value_head)

    def slides(self, layer: int) -> bool:
        """Return whether `layer` attends only to a sliding window."""
        return self.window > 0 and not self.is_full(layer)

    def is_recurrent(self, layer: int) -> bool:
        """Return whether `layer` has a recurrent state.

        If a model has a state and every layer attends, each has both.
        """
        return self.state > 0 and (not self.cached(layer) or all(map(self.cached, range(self.layers))))

    @property
    def kind(self) -> str:
        traits = {
            "expert": self.experts,
            "hybrid": self.state,
            "sliding-window": any(map(self.slides, range(self.layers))),
        }
        return ", ".join(name for name, has in traits.items() if has) or "dense"


def from_gguf(fields: Mapping[str, Any], *, tied: bool) -> Shape:
    """Read a shape from a GGUF header's fields. Raise ValueError or TypeError if they make no sense."""
    architecture = fields.get("general.architecture", "")

    def raw(key: str, default: Any = None) -> Any:
        return fields.get(f"{architecture}.{key}", default)

    def number(key: str, default: int = 0) -> int:
        """Return a whole number. Where each layer has its own, return the largest."""
        value = raw(key, default)
        return _whole(max(value, default=default) if isinstance(value, tuple) else value)

    width = number("embedding_length")
    heads = number("attention.head_count")
    window = number("attention.sliding_window")
    head = number("attention.key_length", width // (heads or 1))
    inner = number("ssm.inner_size")
    kda = number("kda.head_dim")
    if kda:
        inner = heads * kda
        state = _state(inner, kda, heads, number("ssm.conv_kernel", 4))
    else:
        state = _state(inner, number("ssm.state_size"), number("ssm.group_count"), number("ssm.conv_kernel"))
    pattern = raw("attention.sliding_window_pattern", SLIDING_PERIODS.get(architecture, 1)) if window else 1
    if state:
        interval = number("full_attention_interval", HYBRID_PERIODS.get(architecture, 1))
        pattern = raw("attention.recurrent_layers", interval)
        window = 0
    expert_width = number("expert_feed_forward_length")
    if not expert_width and raw("expert_count"):
        expert_width = number("feed_forward_length")
    return Shape(
        layers=number("block_count") - number("nextn_predict_layers"),
        drafting=number("nextn_predict_layers"),
        width=width,
        feed_forward=number("expert_shared_feed_forward_length") or number("feed_forward_length"),
        heads=heads,
        kv_heads=raw("attention.head_count_kv", raw("attention.head_count", 0)),
        head=head,
        value_head=0 if number("attention.key_length_mla") else number("attention.value_length", head),
        vocabulary=len(fields.get("tokenizer.ggml.tokens", ())) or number("vocab_size"),
        context=number("context_length"),
        tied=tied,
        full=tuple(not other for other in pattern) if isinstance(pattern, tuple) else pattern,
        window=window,
        window_head=number("attention.key_length_swa") or None,
        state=state or width * max(0, number("shortconv.l_cache") - 1),
        state_width=inner,
        experts=number("expert_count"),
        experts_used=number("expert_used_count"),
        expert_width=expert_width,
        without_cache=number("attention.shared_kv_layers"),
    )


def from_config(config: Mapping[str, Any]) -> Shape:
    """Read a shape from a config.json of Transformers. Raise ValueError or TypeError if it makes no sense."""
    fields = {**config}
    fields |= fields.get("text_config") or {}

    def number(*keys: str) -> int:
        return _whole(next((fields[key] for key in keys if fields.get(key)), 0))

    width = number("hidden_size", "n_embd")
    heads = number("num_attention_heads", "n_head")
    layers = number("num_hidden_layers", "n_layer")
    latent = number("kv_lora_rank")
    if not (width and heads and layers):
        raise ValueError("it gives no layers, width or heads")
    head = number("head_dim") or width // heads
    inner = number("linear_num_value_heads") * number("linear_value_head_dim")
    kinds = fields.get("layer_types") or ()
    experts = number("num_experts", "num_local_experts", "n_routed_experts")
    sizes = map(number, ("linear_key_head_dim", "linear_num_key_heads", "linear_conv_kernel_dim"))
    return Shape(
        layers=layers,
        width=width,
        feed_forward=number("shared_expert_intermediate_size") if experts else number("intermediate_size") or 4 * width,
        heads=heads,
        kv_heads=1 if latent else number("num_key_value_heads") or heads,
        head=latent + number("qk_rope_head_dim") if latent else number("global_head_dim") or head,
        value_head=0 if latent else None,
        vocabulary=number("vocab_size"),
        context=number("max_position_embeddings", "n_positions"),
        tied=fields.get("tie_word_embeddings", True),
        full=tuple(kind == "full_attention" for kind in kinds) or number("full_attention_interval") or 1,
        window=number("sliding_window") if "sliding_attention" in kinds else 0,
        window_head=head,
        state=_state(inner, *sizes),
        state_width=inner,
        experts=experts,
        experts_used=number("num_experts_per_tok", "top_k_experts"),
        expert_width=number("moe_intermediate_size", "intermediate_size") if experts else 0,
        without_cache=number("num_kv_shared_layers"),
        drafting=number("mtp_num_hidden_layers"),
    )


def _state(inner: int, size: int, groups: int, kernel: int) -> int:
    """Count the numbers in the recurrent matrix and in the inputs that the convolution remembers."""
    return inner * size + max(0, kernel - 1) * (inner + 2 * groups * size)


def _whole(value: object) -> int:
    if not isinstance(value, int):
        raise TypeError("a size is not a whole number")
    return value
