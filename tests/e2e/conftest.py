import pytest

from harness import MODELS, Server


@pytest.fixture(scope="session")
def server():
    """A tiny chat model with random weights. Tests may assume that it is otherwise idle."""
    with Server(MODELS / "llama", "--served-model-name", "tiny", "--threads", 1) as running:
        yield running


@pytest.fixture(scope="session")
def small_server():
    """The same model, with a context of 256 tokens, a pool of 320 and four sequences."""
    sizes = "context_window_size=256;max_total_seq_length=320;max_num_sequence=4"
    with Server(MODELS / "llama", "--overrides", sizes, "--threads", 1) as running:
        yield running
