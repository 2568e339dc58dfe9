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


def real_gguf(peer: Peer, model: str, kind: str) -> Path:
    """The hub's `model` as "F16", or as a type that llama-quantize knows. It is made once."""
    path = WORK / f"{model.split('/')[-1]}-{kind}.gguf"
    if path.exists():
        return path
    partial = path.with_suffix(".partial")
    if kind == "F16":
        wanted = ["*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors"]
        folder = snapshot_download(model, allow_patterns=wanted)
        command = [sys.executable, "-c", CONVERT, folder]
        command += ["--outtype", "f16", "--outfile", str(partial)]
        result = subprocess.run(command, capture_output=True, text=True, cwd=fetch_source(WORK))
        if result.returncode != 0:
            sys.exit(f"llama.cpp could not convert {model}:\n{result.stderr[-2000:]}")
    else:
        peer.quantize(real_gguf(peer, model, "F16"), partial, kind)
    partial.rename(path)
    return path
