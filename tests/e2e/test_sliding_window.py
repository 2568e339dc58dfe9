"""A sliding window with attention sinks, as the options or an MLC folder impose it."""

import json
import os
import shutil

import pytest

from harness import MODELS, Server, run

EXACT = ("--quantization", "f32", "--threads", 1)
WINDOW, SINKS = 40, 3
STREAMING = ("--sliding-window-size", WINDOW, "--attention-sink-size", SINKS)
MLC_STREAMING = {"sliding_window_size": WINDOW, "attention_sink_size": SINKS}
TEXT = [at * at % 379 for at in range(300)]


def edited(source, folder, file="config.json", **changes):
    shutil.copytree(source, folder)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    shutil.copy(MODELS / "llama/tokenizer.json", folder)
    return folder


def scores(server, prompt):
    reply = server.complete(prompt, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def scores_of(model, *options, prompt=TEXT):
    with Server(model, *EXACT, *options) as server:
        return scores(server, prompt)


def test_one_layer_sees_the_text_with_its_middle_cut_out(tmp_path):
    """With one layer, a key depends only on its token, so the plain model is the reference."""
    model = edited(
        MODELS / "mistral",
        tmp_path / "model",
        num_hidden_layers=1,
        sliding_window=None,
        max_position_embeddings=64,
    )
    env = os.environ | {"PLAIT_IGNORE": "model.layers.1.*"}
    with Server(model, *EXACT, *STREAMING, env=env) as server:
        streamed = scores(server, TEXT)
    with Server(model, *EXACT, env=env) as server:
        for seen in (5, WINDOW - SINKS + 1, WINDOW, WINDOW + 1, 129, 299):
            kept = TEXT[:SINKS] + TEXT[max(seen - WINDOW + SINKS, SINKS) : seen + 1]
            assert streamed[seen - 1] == pytest.approx(scores(server, kept)[-1], abs=1e-4), seen


def test_without_sinks_it_is_a_models_own_window(tmp_path):
    own = edited(MODELS / "mistral", tmp_path / "own", sliding_window=WINDOW)
    none = edited(MODELS / "mistral", tmp_path / "none", sliding_window=None)
    imposed = scores_of(none, "--overrides", f"sliding_window_size={WINDOW}")
    assert imposed == pytest.approx(scores_of(own), abs=1e-4)


@pytest.mark.parametrize("family", ["llama", "gemma4"])
def test_the_cache_preemption_and_drafts_change_no_token(family):
    request = {"n": 3, "seed": 5, "max_tokens": 40, "ignore_eos": True, "logprobs": 0}
    prompts = [TEXT[:200], TEXT[:170] + TEXT[:30], TEXT[:20]]

    def answers(*options):
        with Server(MODELS / family, *EXACT, *STREAMING, *options) as server:
            replies = [server.complete(prompts, **request) for _ in range(2)]
            return [reply["choices"] for reply in replies], server.metrics()

    alone = ("--max-num-sequence", 1, "--prefix-cache-mode", "disable")
    expected, _ = answers(*alone, "--speculative-mode", "disable")
    drafted, metrics = answers("--additional-models", MODELS / family, "--spec-draft-length", 3)
    assert drafted == expected
    assert metrics["cached_prompt_tokens_total"] > 0
    assert metrics["draft_tokens_accepted_total"] > 0
    assert answers("--max-total-sequence-length", 96, "--prefill-chunk-size", 19)[0] == expected


@pytest.mark.parametrize("fixture", ["mistral-q4f16_2", "llama-q4f32_1"])
def test_an_mlc_folder_imposes_its_window_unless_an_option_overrides_it(fixture, tmp_path):
    source = MODELS.parent / "mlc" / fixture
    file = "mlc-chat-config.json"
    plain = edited(source, tmp_path / "plain", file, sliding_window_size=-1)
    stated = edited(source, tmp_path / "stated", file, **MLC_STREAMING)
    prompt = [token % 40 for token in TEXT[:100]]
    streamed = scores_of(stated, prompt=prompt)
    assert streamed == scores_of(plain, *STREAMING, prompt=prompt)
    assert streamed != scores_of(stated, "--attention-sink-size", 0, prompt=prompt)


def test_the_cache_does_not_grow_with_the_context():
    def plan(context):
        options = ("--mode", "interactive", "--context-window-size", context, "--json")
        return json.loads(run("plan", MODELS / "llama", *STREAMING, *options).stdout)

    assert plan(500_000)["context_window_size"] == 500_000
    assert plan(500_000)["kv_cache_bytes"] == plan(4096)["kv_cache_bytes"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--sliding-window-size", 0), "--sliding-window-size must be from 1"),
        (("--sliding-window-size", 4, "--attention-sink-size", 4), "less than the sliding window"),
    ],
)
def test_a_window_with_no_room_is_refused(options, message):
    result = run("plan", MODELS / "llama", *options)
    assert result.returncode == 2 and message in result.stderr
