"""GGUF files of any size that the real engine loads. Their weights are a hole in the file, so all zero."""

import json
import math

import gguf
import numpy as np

from inhouse.models.metadata.shape import Shape

F32, Q8_0 = gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.Q8_0
TINY = {"layers": 4, "width": 256, "heads": 4, "kv_heads": 2, "head": 64, "vocabulary": 512, "context": 65536}
SHAPES = {
    "llama": Shape(**TINY, feed_forward=512, tied=True),
    "mellum": Shape(**TINY, feed_forward=512, full=4, window=256, experts=8, experts_used=2, expert_width=128),
    "qwen35": Shape(**TINY, feed_forward=512, full=4, state=512 * 128 + 3 * (512 + 2 * 2 * 128), state_width=512),
}


def add_byte_vocabulary(writer, size):
    writer.add_tokenizer_model("llama")
    writer.add_chat_template("{{ messages }}")
    words = size - 259
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), *map(str, range(words))])
    writer.add_token_types([2, 3, 3, *[6] * 256, *[1] * words])
    writer.add_token_scores([0.0] * size)


def write_blank(
    path, architecture, shape=None, fields=(), extra=(), kind=Q8_0, kinds=(), add_vocabulary=add_byte_vocabulary
):
    """`fields` replace the architecture's own, and `extra` names more tensors.

    `kinds` gives some tensors another type than `kind`, by a name such as "ffn_down".
    """
    shape = shape or SHAPES[architecture]
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (_fields(shape) | dict(fields)).items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{architecture}.{key}", value)
    add_vocabulary(writer, shape.vocabulary)
    if architecture == "dflash":
        writer.add_mask_token_id(0)
    total = 0
    for name, sizes in (_tensors(shape, architecture) | dict.fromkeys(extra, (32,))).items():
        is_exact = len(sizes) == 1 or "conv1d" in name or "gate_inp" in name
        stored = F32 if is_exact else dict(kinds).get(name.split(".")[-2], kind)
        block, block_bytes = gguf.GGML_QUANT_SIZES[stored]
        size = math.prod(sizes) // block * block_bytes
        writer.add_tensor_info(name, sizes[::-1], np.dtype(np.float32), size, stored)
        total += gguf.GGUFWriter.ggml_pad(size, 32)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(gguf.GGUFWriter.ggml_pad(path.stat().st_size, 32) + total)
    return path


def write_blank_drafter(path, shape):
    """A DFlash drafter of two layers for a model of `shape`, whose embedding and output it borrows."""
    own = shape.model_copy(update={"layers": 2, "drafting": 0, "state": 0, "state_width": 0, "full": 1})
    return write_blank(path, "dflash", own, {"target_layers": [1, 2], "block_size": 8})


def write_random(path, architecture, shape=None):
    """With weights under which what the model writes depends on all that it has read."""
    random, reader = np.random.default_rng(0), gguf.GGUFReader(write_blank(path, architecture, shape, kind=F32), "r+")
    for tensor in reader.tensors:
        level = {"norm.weight": 1, "ssm_a": -0.01}
        fixed = next((value for end, value in level.items() if tensor.name.endswith(end)), None)
        tensor.data[...] = fixed or random.normal(0, 1 / math.sqrt(tensor.shape[0]), tensor.data.shape)
    reader.data.flush()
    return path


def write_folder(folder):
    """The files of a model in safetensors, though no engine could load its one tensor."""
    header = json.dumps({"__metadata__": {}, "a": {"data_offsets": [0, 4096]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4096))
    starts = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}
    files = {
        "config": {"n_layer": 2, "n_embd": 64, "n_head": 2, "n_positions": 2048},
        "tokenizer": {"added_tokens": [{"content": "<s>"}], "post_processor": {"processors": [{}, starts]}},
        "tokenizer_config": {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": "{{ messages }}"},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def _key_heads(shape):
    return ((shape.state - 128 * shape.state_width) // 3 - shape.state_width) // 256


def _fields(shape):
    fields = {"block_count": shape.layers, "embedding_length": shape.width, "context_length": shape.context}
    if shape.drafting:
        fields |= {"block_count": shape.layers + shape.drafting, "nextn_predict_layers": shape.drafting}
    fields |= {"feed_forward_length": shape.feed_forward, "attention.layer_norm_rms_epsilon": 1e-6}
    fields |= {"attention.head_count": shape.heads, "attention.head_count_kv": shape.kv_heads}
    fields |= {"attention.key_length": shape.head, "attention.value_length": shape.head}
    if shape.window:
        fields |= {"attention.sliding_window": shape.window}
    if shape.experts:
        fields |= {"expert_count": shape.experts, "expert_used_count": shape.experts_used}
        fields |= {"expert_feed_forward_length": shape.expert_width}
    if shape.state:
        fields |= {"ssm.conv_kernel": 4, "ssm.inner_size": shape.state_width, "ssm.state_size": 128}
        fields |= {"ssm.time_step_rank": shape.state_width // 128, "ssm.group_count": _key_heads(shape)}
        fields |= {"rope.dimension_sections": [11, 11, 10, 0], "rope.dimension_count": 64}
    return fields


def _tensors(shape, architecture):
    width, inner, queries, keys = shape.width, shape.state_width, shape.heads * shape.head, shape.kv_heads * shape.head
    tensors = {"token_embd.weight": (width, shape.vocabulary), "output_norm.weight": (width,)}
    tensors |= {} if shape.tied else {"output.weight": (width, shape.vocabulary)}
    if architecture == "dflash":
        tensors = {"fc.weight": (2 * width, width), "enc.output_norm.weight": (width,), "output_norm.weight": (width,)}
    for layer in range(shape.layers + shape.drafting):
        own = {"attn_norm": (width,), "post_attention_norm" if shape.state else "ffn_norm": (width,)}
        if layer >= shape.layers:
            own |= {"nextn.eh_proj": (2 * width, width), "nextn.enorm": (width,), "nextn.hnorm": (width,)}
        if layer < shape.layers and shape.is_recurrent(layer):
            mixed, heads = inner + 256 * _key_heads(shape), inner // 128
            own |= {"attn_qkv": (width, mixed), "attn_gate": (width, inner), "ssm_conv1d": (4, mixed)}
            own |= {"ssm_alpha": (width, heads), "ssm_beta": (width, heads)}
            own |= {"ssm_norm": (128,), "ssm_out": (inner, width)}
            tensors |= {f"blk.{layer}.ssm_dt.bias": (heads,), f"blk.{layer}.ssm_a": (heads,)}
        else:
            own |= {"attn_q": (width, queries * (2 if shape.state else 1)), "attn_output": (queries, width)}
            own |= {"attn_k": (width, keys), "attn_v": (width, keys)}
            own |= {} if architecture == "llama" else {"attn_q_norm": (shape.head,), "attn_k_norm": (shape.head,)}
        end, middle, many = (
            ("_exps", shape.expert_width, (shape.experts,)) if shape.experts else ("", shape.feed_forward, ())
        )
        own |= {f"ffn_{name}{end}": (width, middle, *many) for name in ("gate", "up")}
        own |= {f"ffn_down{end}": (middle, width, *many)} | ({"ffn_gate_inp": (width, *many)} if many else {})
        tensors |= {f"blk.{layer}.{name}.weight": sizes for name, sizes in own.items()}
    return tensors
