"""The time to the first token for one photograph, against llama.cpp's server.

plait runs at its defaults. llama.cpp first tries each type of mmproj, with and without flash
attention, on a narrow strip of the photograph, and then each type of text model. It keeps the
fastest. Every request has new pixels, so no cache helps. Both must make the same tiles.
"""

import argparse
import base64
import io
import json
import statistics
import sys
import time
import urllib.request
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import count, product

from PIL import Image
from skimage import data

from peer import Peer
from real_gguf import real_gguf, real_mmproj
from servers import Server, llama_server, plait_server
from workspace import CORES, WORK, markdown_table

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TILE_TOKENS = 64
STRIP = (2048, 512)
_shades = count()


@dataclass(frozen=True)
class Setting:
    mmproj: str
    flash_attention: str
    text: str

    def __str__(self) -> str:
        return f"{self.mmproj} mmproj, {self.text} text, -fa {self.flash_attention}"


def new_photograph(size: tuple[int, int]) -> str:
    image = Image.fromarray(data.coffee()).resize(size)
    image.paste((next(_shades) * 8 % 256, 0, 0), (0, 0, 16, 16))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def first_token(server: Server, size: tuple[int, int]) -> tuple[float, int]:
    """The seconds until the reply of one token has come, and the tokens of its prompt."""
    parts = [
        {"type": "image_url", "image_url": {"url": new_photograph(size)}},
        {"type": "text", "text": "Describe this photograph."},
    ]
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 1, "temperature": 0}
    request = urllib.request.Request(
        f"{server.url}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    time.sleep(0.1)  # The threads of the one before stop spinning.
    start = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        tokens = json.load(reply)["usage"]["prompt_tokens"]
    return time.perf_counter() - start, tokens


def serve_with(peer: Peer, setting: Setting, threads: int) -> AbstractContextManager[Server]:
    mmproj = real_mmproj(MODEL, setting.mmproj)
    flags = f"--mmproj {mmproj} -fa {setting.flash_attention} -t {threads} -tb {threads}"
    return llama_server(peer, real_gguf(peer, MODEL, setting.text), f"-np 1 -c 2048 {flags}")


def fastest(peer: Peer, settings: list[Setting], threads: int) -> Setting:
    if len(settings) == 1:
        return settings[0]
    seconds = {}
    for setting in settings:
        with serve_with(peer, setting, threads) as server:
            seconds[setting] = first_token(server, STRIP)[0]
        print(f"llama.cpp with {setting}: {seconds[setting]:.2f} s", file=sys.stderr)
    return min(settings, key=seconds.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=[2048, 1536])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--mmproj", nargs="+", default=["Q8_0", "F16", "BF16"])
    parser.add_argument("--flash-attention", nargs="+", default=["on", "off"])
    parser.add_argument("--text", nargs="+", default=["Q4_0", "Q8_0", "F16"])
    options = parser.parse_args()

    peer = Peer.build(WORK)
    towers = product(options.mmproj, options.flash_attention)
    best = fastest(peer, [Setting(*each, options.text[0]) for each in towers], options.threads)
    best = fastest(peer, [replace(best, text=kind) for kind in options.text], options.threads)

    with (
        plait_server(MODEL, "--threads", options.threads) as ours,
        serve_with(peer, best, options.threads) as theirs,
    ):
        size = (options.size[0], options.size[1])
        rounds = [[first_token(s, size) for s in (ours, theirs)] for _ in range(options.rounds)]
    seconds = [statistics.median(each[side][0] for each in rounds) for side in (0, 1)]
    tokens = [prompt for _, prompt in rounds[0]]
    if abs(tokens[0] - tokens[1]) >= TILE_TOKENS // 2:
        sys.exit(f"The prompts have {tokens[0]} and {tokens[1]} tokens, so their tiles differ.")
    names = ["plait", f"llama.cpp ({best})"]
    rows = [
        [name, prompt, f"{own:.2f}", f"{own / seconds[1]:.2f}"]
        for name, prompt, own in zip(names, tokens, seconds, strict=True)
    ]
    header = [f"{size[0]} by {size[1]} on {options.threads} cores", "Prompt tokens", "Seconds"]
    print(markdown_table([*header, "Ratio"], rows))


if __name__ == "__main__":
    main()
