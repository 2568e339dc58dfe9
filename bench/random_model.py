"""Llama-shaped models with random weights. Speed and memory depend only on the shape."""

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ATTENTION_INTERVAL = 4  # Among recurrent layers, one in this many has attention.


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int
    tied: bool
    family: str = "llama"
    # Only GGUF files can have the rest.
    head_size: int = 0  # 0 divides the width among the heads.
    experts: int = 0  # If there are any, each has `feed_forward` inner columns.
    chosen_experts: int = 0
    recurrent_heads: int = 0

    @property
    def attention_layers(self) -> int:
        return self.layers // ATTENTION_INTERVAL if self.recurrent_heads else self.layers

    def cut_to(self, layers: int) -> "Shape":
        """The vocabulary shrinks too, so that the output layer keeps its share of a step."""
        vocabulary = self.vocabulary * layers // self.layers // 32 * 32
        return replace(self, layers=layers, vocabulary=vocabulary)

    def tensors(self) -> dict[str, tuple[int, ...]]:
        width, kv_width = self.width, self.width // self.heads * self.kv_heads
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (kv_width, width),
            "self_attn.v_proj": (kv_width, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (self.feed_forward, width),
            "mlp.up_proj": (self.feed_forward, width),
            "mlp.down_proj": (width, self.feed_forward),
        }
        layer = {f"{name}.weight": size for name, size in layer.items()}
        if self.family == "qwen2":
            widths = {"q": width, "k": kv_width, "v": kv_width}
            layer |= {f"self_attn.{part}_proj.bias": (size,) for part, size in widths.items()}
        sizes = {
            "model.embed_tokens.weight": (self.vocabulary, width),
            "model.norm.weight": (width,),
        }
        for index in range(self.layers):
            sizes |= {f"model.layers.{index}.{name}": size for name, size in layer.items()}
        if not self.tied:
            sizes["lm_head.weight"] = (self.vocabulary, width)
        return sizes


SHAPES = {
    "smollm2-135m": Shape(30, 576, 1536, 9, 3, 49152, 8192, tied=True),
    "smollm2-360m": Shape(32, 960, 2560, 15, 5, 49152, 8192, tied=True),
    "qwen2.5-0.5b": Shape(24, 896, 4864, 14, 2, 151936, 32768, tied=True, family="qwen2"),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 128256, 131072, tied=True),
    "llama-2-7b": Shape(32, 4096, 11008, 32, 32, 32000, 4096, tied=False),
    "llama-2-13b": Shape(40, 5120, 13824, 40, 40, 32000, 4096, tied=False),
    "llama-3.1-8b": Shape(32, 4096, 14336, 32, 8, 128256, 131072, tied=False),
}
GGUF_SHAPES = SHAPES | {
    "qwen3-30b-a3b": Shape(
        48, 2048, 768, 32, 4, 151936, 40960, False, "qwen3moe", 128, experts=128, chosen_experts=8
    ),
    "qwen3.5-0.8b": Shape(
        24, 1024, 3584, 8, 2, 248320, 262144, True, "qwen35", 256, recurrent_heads=16
    ),
}
ROPE_THETA = 500000.0
NORM_EPSILON = 1e-5


def _weights(shape: Shape) -> Iterator[tuple[str, NDArray[np.float16]]]:
    """Slices of one pool of random numbers, since drawing billions would take minutes."""
    random = np.random.default_rng(0)
    slack = 1 << 20
    most = max(math.prod(size) for size in shape.tensors().values())
    pool = (random.standard_normal(most + slack, dtype=np.float32) * 0.02).astype(np.float16)
    for name, size in shape.tensors().items():
        start = int(random.integers(slack))
        matrix = pool[start : start + math.prod(size)].reshape(size)
        yield name, np.ones(size, np.float16) if len(size) == 1 else matrix


def made_up_tokens(vocabulary: int) -> list[str]:
    """One token per byte, so that a prompt's length is plain to see, and then made-up words."""
    tokens = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    return tokens + [f"word{index}" for index in range(vocabulary - len(tokens))]


def _tokenizer(vocabulary: int) -> dict[str, object]:
    ids = {token: index for index, token in enumerate(made_up_tokens(vocabulary))}
    return {
        "model": {"type": "BPE", "vocab": ids, "merges": [], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    }


def write_safetensors(
    path: Path, sizes: dict[str, tuple[int, ...]], tensors: Iterator[NDArray[np.float16]]
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    entries, end = {}, 0
    for tensor, size in sizes.items():
        start, end = end, end + 2 * math.prod(size)
        entries[tensor] = {"dtype": "F16", "shape": size, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for values in tensors:
            file.write(values.data)


def hugging_face_folder(name: str, work: Path) -> Path:
    shape, folder = SHAPES[name], work / name
    if (folder / "config.json").exists():
        return folder
    tensors = (values for _, values in _weights(shape))
    write_safetensors(folder / "model.safetensors", shape.tensors(), tensors)
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer(shape.vocabulary)))
    config = {
        "model_type": shape.family,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.feed_forward,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": shape.context,
        "tie_word_embeddings": shape.tied,
        "rope_theta": ROPE_THETA,
        "rms_norm_eps": NORM_EPSILON,
    }
    (folder / "config.json").write_text(json.dumps(config))  # This marks the folder complete.
    return folder
