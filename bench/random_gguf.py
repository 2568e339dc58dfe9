"""Quantized GGUF files with random weights, made in seconds.

llama-quantize chooses each tensor's type for the full model, and quantizes one small matrix to each
of those types. The tensors are then filled with blocks drawn from those matrices.
"""

import functools
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from peer import LLAMA_CPP, Peer
from random_model import ATTENTION_INTERVAL, NORM_EPSILON, ROPE_THETA, Shape, made_up_tokens
from workspace import WORK

Type = gguf.GGMLQuantizationType
SAMPLE = Shape(1, 256, 2048, 4, 4, 512, 512, tied=True)
Sizes = dict[str, tuple[int, ...]]

RECURRENT_HEAD_SIZE = 128
FILTER_TAPS = 4


def _attention(shape: Shape) -> Sizes:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    gates = queries if shape.recurrent_heads else 0
    return {
        "attn_q.weight": (queries + gates, shape.width),
        "attn_k.weight": (keys, shape.width),
        "attn_v.weight": (keys, shape.width),
        "attn_output.weight": (shape.width, queries),
        "attn_q_norm.weight": (shape.head_size,),
        "attn_k_norm.weight": (shape.head_size,),
    }


def _recurrence(shape: Shape) -> Sizes:
    heads, inner = shape.recurrent_heads, shape.recurrent_heads * RECURRENT_HEAD_SIZE
    return {
        "attn_qkv.weight": (3 * inner, shape.width),
        "attn_gate.weight": (inner, shape.width),
        "ssm_conv1d.weight": (3 * inner, FILTER_TAPS),
        "ssm_dt.bias": (heads,),
        "ssm_a": (heads,),
        "ssm_alpha.weight": (heads, shape.width),
        "ssm_beta.weight": (heads, shape.width),
        "ssm_norm.weight": (RECURRENT_HEAD_SIZE,),
        "ssm_out.weight": (shape.width, inner),
    }


def _feed_forward(shape: Shape) -> Sizes:
    wide, narrow = (shape.feed_forward, shape.width), (shape.width, shape.feed_forward)
    parts = {"gate": wide, "up": wide, "down": narrow}
    if not shape.experts:
        return {f"ffn_{part}.weight": size for part, size in parts.items()}
    experts: Sizes = {f"ffn_{part}_exps.weight": (shape.experts, *parts[part]) for part in parts}
    return experts | {"ffn_gate_inp.weight": (shape.experts, shape.width)}


def _qwen3_tensors(shape: Shape) -> Sizes:
    sizes: Sizes = {"token_embd.weight": (shape.vocabulary, shape.width)}
    sizes["output_norm.weight"] = (shape.width,)
    if not shape.tied:
        sizes["output.weight"] = (shape.vocabulary, shape.width)
    second_norm = "post_attention_norm" if shape.recurrent_heads else "ffn_norm"
    for index in range(shape.layers):
        recurs = shape.recurrent_heads and (index + 1) % ATTENTION_INTERVAL
        layer = (_recurrence(shape) if recurs else _attention(shape)) | _feed_forward(shape)
        layer |= {f"{norm}.weight": (shape.width,) for norm in ("attn_norm", second_norm)}
        sizes |= {f"blk.{index}.{name}": size for name, size in layer.items()}
    return sizes


def _tensors(shape: Shape) -> Sizes:
    if shape.family.startswith("qwen3"):
        return _qwen3_tensors(shape)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[shape.family.upper()], shape.layers)
    return {
        names.get_name(name, try_suffixes=[".weight", ".bias"]): size
        for name, size in shape.tensors().items()
    }


def _is_quantized(name: str, size: tuple[int, ...]) -> bool:
    return len(size) > 1 and not name.endswith(("ffn_gate_inp.weight", "ssm_conv1d.weight"))


def _add_qwen3_settings(writer: Any, shape: Shape) -> None:
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.chosen_experts)
        writer.add_expert_feed_forward_length(shape.feed_forward)
    if shape.recurrent_heads:
        writer.add_rope_dimension_count(shape.head_size // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(FILTER_TAPS)
        writer.add_ssm_inner_size(shape.recurrent_heads * RECURRENT_HEAD_SIZE)
        writer.add_ssm_state_size(RECURRENT_HEAD_SIZE)
        writer.add_ssm_time_step_rank(shape.recurrent_heads)
        writer.add_ssm_group_count(shape.recurrent_heads)
        writer.add_uint32(f"{shape.family}.full_attention_interval", ATTENTION_INTERVAL)


def _byte_count(size: tuple[int, ...], kind: Any) -> int:
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    return int(math.prod(size) // block_weights * block_bytes)


def _add_tokenizer(writer: Any, vocabulary: int) -> None:
    kinds = gguf.TokenType
    types = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list(made_up_tokens(vocabulary))
    writer.add_token_types(types + [kinds.NORMAL] * (vocabulary - len(types)))
    writer.add_token_scores([0.0] * vocabulary)
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def _begin(path: Path, shape: Shape, types: dict[str, Any], *, tokenizer: bool = False) -> Any:
    """Writes all but the tensors' data."""
    writer = gguf.GGUFWriter(path, shape.family)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(shape.context)
    writer.add_rope_freq_base(ROPE_THETA)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)
    if shape.family.startswith("qwen3"):
        _add_qwen3_settings(writer, shape)
    if tokenizer:
        _add_tokenizer(writer, shape.vocabulary)
    for name, size in _tensors(shape).items():
        kind = types.get(name, Type.F32)
        writer.add_tensor_info(name, size, np.float32, _byte_count(size, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    return writer


def _types(peer: Peer, shape: Shape, kind: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        hollow = Path(folder) / "hollow.gguf"
        _begin(hollow, shape, {}).close()
        data_bytes = sum(4 * math.prod(size) + 32 for size in _tensors(shape).values())
        os.truncate(hollow, hollow.stat().st_size + data_bytes)  # A hole takes no disk.
        types = {name: Type[new_type] for name, new_type in peer.types_for(hollow, kind).items()}
    if set(types) != {name for name, size in _tensors(shape).items() if _is_quantized(name, size)}:
        raise SystemExit(f"llama-quantize did not name a type for each matrix at {kind}.")
    return types


@functools.cache
def _blocks(peer: Peer, kind: Any) -> Any:
    """Some thousands of blocks of normally distributed weights, each as one element."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "source.gguf", Path(folder) / "target.gguf"
        writer = _begin(source, SAMPLE, {})
        for size in _tensors(SAMPLE).values():
            writer.write_tensor_data(random.standard_normal(size, dtype=np.float32) * 0.02)
        writer.close()
        peer.quantize(source, target, kind.name, "--pure")
        (matrix,) = (t for t in gguf.GGUFReader(target).tensors if t.name == "blk.0.ffn_up.weight")
        assert matrix.tensor_type == kind
        return np.frombuffer(matrix.data.tobytes(), f"V{gguf.GGML_QUANT_SIZES[kind][1]}")


def _floats(name: str, size: tuple[int, ...], shape: Shape, random: Any) -> Any:
    if len(size) > 1:
        return random.standard_normal(size, dtype=np.float32) * size[-1] ** -0.5
    if name.endswith("ssm_a"):  # It is the rate of decay, negated.
        return np.full(size, -0.1, np.float32)
    # Random attention gives all tokens much the same output. It would then send them to the same
    # few experts, which a trained model does not, so such layers are made to add little.
    is_muted = shape.experts and name.endswith("attn_norm.weight")
    return np.full(size, 0.01 if is_muted else name.endswith(".weight"), np.float32)


def random_gguf(peer: Peer, name: str, shape: Shape, kind: str) -> Path:
    """`kind` is a mix of types that llama-quantize knows, such as Q4_K_M. The file is kept."""
    path = WORK / f"random-{LLAMA_CPP.version}" / f"{name}-{kind}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    types, partial = _types(peer, shape, kind), path.with_suffix(".partial")
    random = np.random.default_rng(0)
    writer = _begin(partial, shape, types, tokenizer=True)
    for tensor, size in _tensors(shape).items():
        if tensor in types:
            blocks = _blocks(peer, types[tensor])
            count = _byte_count(size, types[tensor]) // blocks.itemsize
            chosen = random.integers(len(blocks), size=count, dtype=np.uint16)
            writer.write_tensor_data(blocks.take(chosen).view(np.uint8))
        else:
            writer.write_tensor_data(_floats(tensor, size, shape, random))
    writer.close()
    return partial.rename(path)
