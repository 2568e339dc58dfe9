"""Texts embedded per second with default settings, against ONNX Runtime and sentence-transformers.

Each gets the same texts and cores, and tokenizes for itself. plait is asked over HTTP. The others
run in this process, on batches sorted by length, of whichever size in --batches suits them best.
"""

import argparse
import base64
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from fetch_test_data import data_folder
from servers import plait_server
from workspace import CORES, markdown_table

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
Embed = Callable[[list[str]], Any]


def workloads() -> dict[str, list[list[str]]]:
    """Each is a list of requests."""
    words = (data_folder() / "text/wiki.test.raw").read_text(encoding="utf-8").split()

    def texts(count: int, length: int) -> list[str]:
        return [" ".join(words[at * length : (at + 1) * length]) for at in range(count)]

    return {
        "One text of 12 words at a time": [[text] for text in texts(64, 12)],
        "256 texts of 12 words": [texts(256, 12)],
        "32 texts of 180 words": [texts(32, 180)],
    }


def onnx_embedder(batch: int) -> Embed:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    def embed(texts: list[str]) -> Any:
        encoded = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(ids) for ids in encoded])
        vectors = []
        for first in range(0, len(order), batch):
            rows = [encoded[at] for at in order[first : first + batch]]
            ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            mask = (ids != 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = session.run(None, inputs)[0]
            sums = (mask[:, None, :].astype(np.float32) @ states)[:, 0]
            vectors.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return np.concatenate(vectors)[np.argsort(order)]

    return embed


def ask_plait(connection: HTTPConnection, texts: list[str]) -> Any:
    body = json.dumps({"input": texts, "encoding_format": "base64", "truncate": True}).encode()
    connection.request("POST", "/v1/embeddings", body)
    data = json.load(connection.getresponse())["data"]
    return np.array([np.frombuffer(base64.b64decode(each["embedding"]), "f4") for each in data])


def rate(embed: Embed, requests: list[list[str]]) -> float:
    time.sleep(0.1)  # The threads of the one before stop spinning.
    start = time.perf_counter()
    for texts in requests:
        embed(texts)
    return sum(map(len, requests)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batches", type=int, nargs="+", default=[4, 32])
    options = parser.parse_args()

    torch.set_num_threads(CORES)
    library = SentenceTransformer(MODEL, device="cpu")
    with plait_server(MODEL) as server:
        rivals: dict[str, list[Embed]] = {
            "plait": [partial(ask_plait, HTTPConnection(server.url.removeprefix("http://")))],
            "ONNX Runtime": [onnx_embedder(batch) for batch in options.batches],
            "sentence-transformers": [
                partial(library.encode, batch_size=batch) for batch in options.batches
            ],
        }
        rows = []
        for name, requests in workloads().items():
            every = [embed for ways in rivals.values() for embed in ways]
            vectors = [embed(requests[0][:8]) for embed in every]
            assert all(np.abs(each - vectors[0]).max() < 1e-4 for each in vectors)
            rounds = [{e: rate(e, requests) for e in every} for _ in range(options.rounds)]
            medians = {e: statistics.median(each[e] for each in rounds) for e in every}
            rows.append(
                [name, *(f"{max(medians[e] for e in ways):.0f}" for ways in rivals.values())]
            )
    print(markdown_table([f"Texts/s on {CORES} cores", *rivals], rows))


if __name__ == "__main__":
    main()
