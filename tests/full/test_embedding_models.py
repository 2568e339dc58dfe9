"""Pretrained embedding models, served by name, against sentence-transformers."""

import functools

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from harness import SHARED_DATA, Server

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WIKITEXT = SHARED_DATA / "text/wiki.test.raw"
SHORT_TEXTS = ["a", "How do I reset my password?", "Ça va, naïve café?", "東京は日本の首都です 🙂"]

pytestmark = pytest.mark.skipif(not WIKITEXT.exists(), reason=f"needs the public file {WIKITEXT}")


@functools.cache
def texts_and_vectors():
    reference = SentenceTransformer(MODEL, device="cpu")
    lines = [line for line in WIKITEXT.read_text(encoding="utf-8").splitlines() if line.strip()]
    texts = [t for t in lines[:40] if len(reference.tokenizer(t).input_ids) <= 256] + SHORT_TEXTS
    return texts, reference.encode(texts, batch_size=8)


def served_vectors(texts, *options):
    with Server(MODEL, *options) as server:
        assert "warning" not in server.log
        reply = server.client.embeddings.create(model="any", input=texts)
    return np.array([item.embedding for item in reply.data])


def test_the_default_gives_the_librarys_vectors():
    texts, expected = texts_and_vectors()
    error = np.abs(served_vectors(texts) - expected).max()
    print(f"{MODEL}: the worst error in {len(texts)} unit vectors is {error:.1e}")
    assert error < 1e-5


def test_q8_keeps_their_direction():
    texts, expected = texts_and_vectors()
    cosines = (served_vectors(texts, "--quantization", "q8") * expected).sum(axis=1)
    print(
        f"{MODEL}: the cosine is {cosines.mean():.6f} on average and {cosines.min():.6f} at worst"
    )
    assert cosines.min() > 0.999
