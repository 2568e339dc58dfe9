"""Llama-2 13B with a 7B draft in 16 GiB: the plan against the peak, over ten requests at once.

The random weights take 40 GB of disk.
"""

import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from random_model import hugging_face_folder
from servers import plait_server
from workspace import WORK, plait_json

REQUESTS, PROMPT_TOKENS, NEW_TOKENS = 10, 240, 16
GIB = 1 << 30


def ask(url: str, first_token: int) -> int:
    prompt = list(range(first_token, first_token + PROMPT_TOKENS))
    body = {"prompt": prompt, "max_tokens": NEW_TOKENS, "ignore_eos": True}
    with urllib.request.urlopen(f"{url}/v1/completions", json.dumps(body).encode()) as reply:
        return int(json.load(reply)["usage"]["total_tokens"])


def main() -> None:
    target, draft = (hugging_face_folder(name, WORK) for name in ("llama-2-13b", "llama-2-7b"))
    options = [str(target), "--additional-models", str(draft), "--quantization", "q4"]
    # Left to choose, plait would never use so costly and so useless a draft.
    options += ["--memory-limit", "16GiB", "--spec-draft-length", "1"]
    plan = plait_json("plan", *options)
    with plait_server(*options) as server, ThreadPoolExecutor(REQUESTS) as clients:
        lengths = list(clients.map(lambda index: ask(server.url, index), range(REQUESTS)))
        status = Path(f"/proc/{server.pid}/status").read_text()
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0])
    print(f"finished requests of {lengths} tokens, in a cache of {plan['kv_cache_tokens']}")
    print(f"peak {peak / GIB:.2f} GiB, planned {plan['total_bytes'] / GIB:.2f} GiB")


if __name__ == "__main__":
    main()
