"""Real models as GGUF files, made by llama.cpp's own converter and quantizer."""

import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from peer import Peer, fetch_source
from workspace import WORK


def real_gguf(peer: Peer, model: str, kind: str) -> Path:
    """The hub's `model` as "F16", or as a type that llama-quantize knows. It is made once."""
    path = WORK / f"{model.split('/')[-1]}-{kind}.gguf"
    if path.exists():
        return path
    partial = path.with_suffix(".partial")
    if kind == "F16":
        wanted = ["*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors"]
        folder = snapshot_download(model, allow_patterns=wanted)
        command = [sys.executable, str(fetch_source(WORK) / "convert_hf_to_gguf.py"), folder]
        command += ["--outtype", "f16", "--outfile", str(partial)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"llama.cpp could not convert {model}:\n{result.stderr[-2000:]}")
    else:
        peer.quantize(real_gguf(peer, model, "F16"), partial, kind)
    partial.rename(path)
    return path
