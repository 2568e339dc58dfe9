"""Adaptive speculation against plain decoding on a real model, with a useless draft too."""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download

from fetch_test_data import data_folder
from random_model import hugging_face_folder
from speculation_tasks import tasks
from workspace import BUILD, WORK

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def useless_draft() -> Path:
    """The shape and the tokenizer of the model's small sibling, with random weights."""
    folder = hugging_face_folder("smollm2-135m", WORK)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(MODEL, name), folder / name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    questions = data_folder() / "prompts" / "question.jsonl"
    parser.add_argument("questions", type=Path, nargs="?", default=questions, help="Spec-Bench's")
    parser.add_argument("--no-spec-bench", action="store_true", help="leaves those questions out")
    parser.add_argument("--model", default=MODEL, help="one of the SmolLM2 family")
    parser.add_argument("--streams", nargs="+", default=["1", "8"])
    parser.add_argument("--drafters", nargs="+", default=["ngram", "useless"], help="or models")
    options = parser.parse_args()

    names = (str(useless_draft()) if name == "useless" else name for name in options.drafters)
    drafters = ",".join(names)
    own = WORK / "speculation_tasks.jsonl"
    WORK.mkdir(parents=True, exist_ok=True)
    own.write_text("".join(json.dumps(task) + "\n" for task in tasks()))
    prompts = [own] if options.no_spec_bench else [own, options.questions]
    for streams in options.streams:
        print(f"\n{streams} at a time", flush=True)
        program = BUILD / "bench" / "speculation_bench"
        subprocess.run([program, options.model, streams, drafters, *prompts], check=True)


if __name__ == "__main__":
    main()
