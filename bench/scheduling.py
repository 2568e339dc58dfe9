"""What sharing a prompt saves, and what a long prompt costs a running answer, on a 1B shape."""

import statistics
import subprocess
from typing import Any

from random_model import hugging_face_folder
from workspace import BUILD, WORK, plait_json

LONG, SHORT, SAMPLES, NEW_TOKENS, ROUNDS = 2000, 16, 16, 128, 3
PAGE_TOKENS = 16


def main() -> None:
    model = hugging_face_folder("llama-3.2-1b", WORK)
    runs: dict[int, list[Any]] = {LONG: [], SHORT: []}
    for _ in range(ROUNDS):
        for prompt, results in runs.items():
            sizes = ("--prompt-tokens", prompt, "--new-tokens", NEW_TOKENS, "--n", SAMPLES)
            engine = ("--quantization", "q4")
            results.append(plait_json("bench", model, *sizes, *engine, "--repeats", 1))

    def median(prompt: int, key: str) -> float:
        return float(statistics.median(result[key] for result in runs[prompt]))

    pages = median(LONG, "peak_kv_pages")
    separate = SAMPLES * (LONG + NEW_TOKENS) // PAGE_TOKENS
    print(
        f"n={SAMPLES}: {pages:.0f} pages, {pages / separate:.1%} of separate requests' {separate}"
    )
    long, short = (median(prompt, "decode_tokens_per_second") for prompt in runs)
    print(f"decode: {long:.0f} tokens/s after {LONG} tokens, {long / short:.0%} of {short:.0f}")
    cold = median(LONG, "first_token_seconds")
    warm = median(LONG, "repeated_first_token_seconds")
    print(f"first token: {cold:.2f} s, and {warm:.3f} s when repeated, {cold / warm:.0f}x sooner")
    subprocess.run([BUILD / "bench" / "pause_bench", model], check=True)


if __name__ == "__main__":
    main()
