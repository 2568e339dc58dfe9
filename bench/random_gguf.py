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
from random_model import NORM_EPSILON, ROPE_THETA, Shape, made_up_tokens
from workspace import WORK

Type = gguf.GGMLQuantizationType
SAMPLE = Shape(1, 256, 2048, 4, 4, 512, 512, tied=True)


def _tensors(shape: Shape) -> dict[str, tuple[int, ...]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[shape.family.upper()], shape.layers)
    return {
        names.get_name(name, try_suffixes=[".weight", ".bias"]): size
        for name, size in shape.tensors().items()
    }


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
    if set(types) != {name for name, size in _tensors(shape).items() if len(size) == 2}:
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
            writer.write_tensor_data(np.full(size, tensor.endswith(".weight"), np.float32))
    writer.close()
    return partial.rename(path)
