"""Embedding models and rerankers against sentence-transformers: pretrained ones, served by name,
and the tiny ones on the other back ends."""

import functools
import json

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

import lavapipe
from harness import MODELS, SHARED_DATA, Server
from jobs import MpiJob, needs_mpi

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
WIKITEXT = SHARED_DATA / "text/wiki.test.raw"
SHORT_TEXTS = ["a", "How do I reset my password?", "Ça va, naïve café?", "東京は日本の首都です 🙂"]
TINY = ["embeddings/mpnet", "embeddings/embedding-gemma", "embeddings/nomic-bert"]
TINY += ["rerankers/bert", "rerankers/modernbert", "rerankers/qwen3-reranker"]

needs_text = pytest.mark.skipif(not WIKITEXT.exists(), reason=f"needs the public file {WIKITEXT}")


def paragraphs(count):
    lines = WIKITEXT.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line.strip()][:count]


@functools.cache
def texts_and_vectors(model):
    texts = paragraphs(8) + SHORT_TEXTS
    return texts, SentenceTransformer(model, device="cpu").encode(texts, batch_size=1)


def compare(model, *options):
    """Gives the worst error of a value, and each vector's cosine."""
    texts, expected = texts_and_vectors(model)
    with Server(model, *options) as server:
        assert "warning" not in server.log
        vectors = np.array(server.embed(texts, truncate=True))
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(expected, axis=1)
    error, cosines = np.abs(vectors - expected).max(), (vectors * expected).sum(axis=1) / lengths
    print(f"{model} {options}: the worst error is {error:.1e}, and cosine {cosines.min():.6f}")
    return error, cosines


@needs_text
@pytest.mark.parametrize(
    "model",
    [
        MINILM,
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "answerdotai/ModernBERT-base",
    ],
)
def test_the_default_gives_the_librarys_vectors(model):
    error, cosines = compare(model)
    assert error < 1e-3
    assert cosines.min() > 0.99999


@needs_text
def test_q8_keeps_their_direction():
    assert compare(MINILM, "--quantization", "q8")[1].min() > 0.999


@needs_text
def test_a_cross_encoder_gives_the_librarys_scores_and_ranking():
    query = "Which plays did Robert act in?"
    documents = [*paragraphs(8), *SHORT_TEXTS, " ".join(paragraphs(12))]
    pairs = [(query, document) for document in documents]
    reference = CrossEncoder(RERANKER, device="cpu")
    logits = reference.predict(pairs, activation_fn=torch.nn.Identity(), batch_size=1)
    with Server(RERANKER) as server:
        body = {"query": query, "documents": documents, "raw_scores": True}
        results = server.post("/v1/rerank", body)["results"]
    assert [result["index"] for result in results] == np.argsort(-logits).tolist()
    error = max(abs(result["relevance_score"] - logits[result["index"]]) for result in results)
    print(f"{RERANKER}: the worst error of a logit is {error:.1e}")
    assert error < 1e-3


def check_tiny(server, name, error):
    expected = json.loads((MODELS.parent / name / "expected.json").read_text())
    if "vectors" in expected:
        vectors = np.array(server.embed(expected["texts"]))
        assert np.abs(vectors - expected["vectors"]).max() < error
    for query, logits in expected.get("logits", {}).items():
        body = {"query": query, "documents": expected["documents"], "raw_scores": True}
        for result in server.post("/v1/rerank", body)["results"]:
            assert result["relevance_score"] == pytest.approx(logits[result["index"]], abs=error)


@needs_mpi
@pytest.mark.parametrize("name", TINY)
def test_tiny_models_on_two_ranks(name):
    with MpiJob(MODELS.parent / name, "--tensor-parallel-shards", 2, "--threads", 1) as server:
        check_tiny(server, name, 1e-4)


@pytest.mark.parametrize("name", TINY)
def test_tiny_models_on_vulkan_and_the_cpu(name):
    options = ("--device", lavapipe.device(), "--gpu-layers", 1)
    with Server(MODELS.parent / name, *options, env=lavapipe.environment()) as server:
        check_tiny(server, name, 2e-3)
