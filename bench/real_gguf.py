"""Real models as GGUF files, made by llama.cpp's own converter and quantizer."""

import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from peer import Peer, fetch_source
from workspace import WORK

# transformers 5 renames some keys that the converter needs, so it reads config.json itself.
CONVERT = """
import runpy, conversion.base
conversion.base.AutoConfig = None
runpy.run_path("convert_hf_to_gguf.py", run_name="__main__")
"""


def _convert(model: str, target: Path, *options: str) -> None:
    wanted = ["*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors"]
    folder = snapshot_download(model, allow_patterns=wanted)
    command = [sys.executable, "-c", CONVERT, folder, *options, "--outfile", str(target)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=fetch_source(WORK))
    if result.returncode != 0:
        sys.exit(f"llama.cpp could not convert {model}:\n{result.stderr[-2000:]}")


def real_mmproj(model: str, kind: str) -> Path:
    """The vision tower of the hub's `model`, as "F16", "BF16" or "Q8_0". It is made once."""
    path = WORK / "mmproj" / f"{model.split('/')[-1]}-{kind}.gguf"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        _convert(model, partial, "--mmproj", "--outtype", kind.lower())
        partial.rename(path)
    return path


def real_gguf(peer: Peer, model: str, kind: str) -> Path:
    """The hub's `model` as "F16", or as a type that llama-quantize knows. It is made once."""
    path = WORK / f"{model.split('/')[-1]}-{kind}.gguf"
    if path.exists():
        return path
    partial = path.with_suffix(".partial")
    if kind == "F16":
        _convert(model, partial, "--outtype", "f16")
    else:
        peer.quantize(real_gguf(peer, model, "F16"), partial, kind)
    partial.rename(path)
    return path
