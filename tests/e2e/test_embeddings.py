"""/v1/embeddings on tiny models, against the vectors that sentence-transformers gave."""

import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import EMBEDDING_MODELS, MODELS, Server, run, wait_until

EMBEDDINGS = "/v1/embeddings"
BERT = EMBEDDING_MODELS / "bert"
QWEN3 = EMBEDDING_MODELS / "qwen3"
ONE_THREAD = ("--threads", 1)
POOLER = {"method": "forward", "method_output_name": "pooler_output"}
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "temperature": 0}


def expected_of(folder):
    return json.loads((folder / "expected.json").read_text())


def close_to(vectors, error=2e-5):
    return [pytest.approx(vector, abs=error) for vector in vectors]


def plan_of(*args):
    done = run("plan", *args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def changed_copy(folder, tmp_path, file, change):
    """`change` is merged into an object, or is the file's new content."""
    copy = shutil.copytree(folder, tmp_path / "model")
    if isinstance(change, dict) and (copy / file).exists():
        change = json.loads((copy / file).read_text()) | change
    (copy / file).write_text(json.dumps(change))
    return copy


@pytest.fixture(scope="module")
def bert():
    with Server(BERT, "--served-model-name", "tiny", *ONE_THREAD) as running:
        yield running


@pytest.mark.parametrize("name", ["bert", "bert-older", "qwen3"])
def test_vectors_are_those_of_sentence_transformers(name):
    expected = expected_of(EMBEDDING_MODELS / name)
    with Server(EMBEDDING_MODELS / name, *ONE_THREAD) as server:
        reply = server.post(EMBEDDINGS, {"input": expected["texts"]})
        vectors = [item["embedding"] for item in reply["data"]]
        assert vectors == close_to(expected["vectors"])
        assert reply["usage"]["prompt_tokens"] == sum(map(len, expected["tokens"]))
        assert server.embed(expected["tokens"]) == vectors
        assert "warning" not in server.log


@pytest.mark.parametrize(
    "name",
    [
        *["roberta", "mpnet", "nomic-bert", "embedding-gemma"],
        *(f"{name}/model.gguf" for name in ["bert", "roberta", "nomic-bert", "embedding-gemma"]),
        "qwen3/model.gguf",
    ],
)
def test_every_family_and_format_gives_those_vectors(name):
    expected = expected_of(EMBEDDING_MODELS / name.split("/")[0])
    with Server(EMBEDDING_MODELS / name, *ONE_THREAD) as server:
        assert server.embed(expected["texts"]) == close_to(expected["vectors"])
        assert "warning" not in server.log


def test_a_folder_of_mlc_is_pooled_as_mlc_does():
    expected = expected_of(EMBEDDING_MODELS / "bert-mlc")
    with Server(EMBEDDING_MODELS / "bert-mlc", "--quantization", "f32", *ONE_THREAD) as server:
        assert server.embed(expected["texts"]) == close_to(expected["vectors"], 1e-3)
    with Server(EMBEDDING_MODELS / "bert-mlc", *ONE_THREAD) as server:
        assert server.embed(expected["texts"]) == close_to(expected["vectors"], 0.02)


@pytest.mark.parametrize("source", ["", "model.gguf"])
def test_a_converted_model_keeps_its_dense_modules(source, tmp_path):
    folder = EMBEDDING_MODELS / "embedding-gemma"
    done = run("convert", folder / source, "-o", tmp_path / "converted", *ONE_THREAD)
    assert done.returncode == 0, done.stderr
    expected = expected_of(folder)
    with Server(tmp_path / "converted", *ONE_THREAD) as server:
        assert server.embed(expected["texts"]) == close_to(expected["vectors"])
        if not source:
            prompted = server.embed("task: search result | query: a loom")
            assert server.embed("a loom", prompt_name="query") == prompted
            error = server.post(EMBEDDINGS, {"input": "a", "prompt_name": "b"}, status=400)["error"]
            assert "It has document, query" in error["message"]


def test_the_openai_client_gets_the_same_floats_through_base64(bert):
    texts = ["the weaver", "over and under"]
    for dimensions in (22, 23, 24):  # Each length of padding.
        reply = bert.client.embeddings.create(model="any", input=texts, dimensions=dimensions)
        floats = bert.embed(texts, dimensions=dimensions, encoding_format="float")
        assert [item.embedding for item in reply.data] == close_to(floats, 4e-8)
    assert (reply.model, [item.index for item in reply.data]) == ("tiny", [0, 1])
    assert reply.usage.total_tokens == reply.usage.prompt_tokens > 0
    assert isinstance(bert.embed("a", encoding_format="base64")[0], str)


def test_one_text_or_one_token_list_gives_one_vector(bert):
    expected = expected_of(BERT)
    for one in (expected["texts"][1], expected["tokens"][1]):
        assert bert.embed(one) == close_to(expected["vectors"][1:2])


def test_dimensions_shortens_a_vector_and_normalizes_it_again(bert):
    start = bert.embed("the weaver")[0][:5]
    scaled = [value / math.hypot(*start) for value in start]
    assert bert.embed("the weaver", dimensions=5) == close_to([scaled], 1e-6)


@pytest.mark.parametrize("model", [BERT, QWEN3], ids=["bert", "qwen3"])
def test_a_vector_has_the_same_bits_in_any_batch(model):
    inputs = [[5 + (at * size) % 60 for at in range(size)] for size in range(1, 300, 13)]
    with Server(model, "--max-num-sequence", 1, "--quantization", "q8", *ONE_THREAD) as server:
        alone = server.embed(inputs)
    step = 300 if model == BERT else 50
    with (
        Server(
            model, "--prefill-chunk-size", step, "--quantization", "q8", "--threads", 3
        ) as server,
        ThreadPoolExecutor(4) as clients,
    ):
        orders = [slice(None), slice(None, None, -1), slice(0, 5), slice(1, None, 3)]
        together = clients.map(lambda order: server.embed(inputs[order]), orders)
        assert list(together) == [alone[order] for order in orders]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"input": None}, "input", "is missing"),
        ({"input": ""}, "input", "empty string"),
        ({"input": []}, "input", "empty array"),
        ({"input": ["a", ""]}, "input[1]", "empty string"),
        ({"input": [[5], []]}, "input[1]", "empty array"),
        ({"input": ["a", {}]}, "input[1]", "not an object"),
        ({"input": ["a"] * 2049}, "input", "2,049 inputs, and the limit is 2,048"),
        ({"input": "a " * 299}, "input", "is 300 tokens, but an input has 301"),
        ({"input": ["a", "a " * 299]}, "input[1]", "an input has 301"),
        ({"input": [[5], [9999]]}, "input[1]", "token id 9999"),
        ({"dimensions": 0}, "dimensions", "from 1 to 24"),
        ({"dimensions": 25}, "dimensions", "from 1 to 24"),
        ({"encoding_format": "int8"}, "encoding_format", '"float" or "base64"'),
        ({"truncate_prompt_tokens": 2}, "truncate_prompt_tokens", "The shortest has 3"),
        ({"normalize": False}, "normalize", "Leave it out"),
    ],
)
def test_a_bad_request_is_a_400_that_names_the_field(bert, fields, param, words):
    error = bert.post(EMBEDDINGS, {"input": "a"} | fields, status=400)["error"]
    assert error["param"] == param
    assert words in error["message"]
    bert.wait_until_idle()


def test_each_kind_of_model_refuses_the_others_routes(bert, server):
    for path, body in [("/v1/chat/completions", HELLO), ("/v1/completions", {"prompt": "a"})]:
        assert "Use /v1/embeddings" in bert.post(path, body, status=400)["error"]["message"]
    for one in ("a", [5]):
        error = server.post(EMBEDDINGS, {"input": one}, status=400)["error"]
        assert "--embedding-model" in error["message"]


def test_a_closed_connection_drops_its_inputs():
    with Server(QWEN3, *ONE_THREAD) as server:
        with server.begin({"input": [[5] * 8000] * 100}, EMBEDDINGS):
            wait_until(lambda: server.metrics()["requests_running"])
        server.wait_until_idle()
        assert server.metrics()["requests_aborted_total"] > 0
        expected = expected_of(QWEN3)
        assert server.embed(expected["texts"]) == close_to(expected["vectors"])


def test_an_embedding_model_runs_beside_a_chat_model(server):
    expected = expected_of(BERT)
    with Server(BERT, *ONE_THREAD) as alone:
        vectors = alone.embed(expected["texts"])
    with (
        Server(MODELS / "llama", "--embedding-model", BERT, *ONE_THREAD) as both,
        ThreadPoolExecutor(1) as client,
    ):
        embedded = client.submit(both.post, EMBEDDINGS, {"input": expected["texts"] * 20})
        replies = [each.post("/v1/chat/completions", HELLO) for each in (both, server)]
        assert replies[0]["choices"] == replies[1]["choices"]
        assert [item["embedding"] for item in embedded.result()["data"]] == vectors * 20
        assert embedded.result()["model"] == str(BERT)
        _, listed = both.client.models.list().data
        assert (listed.id, listed.max_model_len) == (str(BERT), 300)

        vocabulary = json.loads((BERT / "tokenizer.json").read_text())["model"]["vocab"]
        named = both.post("/tokenize", {"model": str(BERT), "prompt": "a"})
        assert named["tokens"] == [vocabulary[token] for token in ("[CLS]", "a", "[SEP]")]
        assert named["max_model_len"] == 300
        back = both.post("/detokenize", {"model": str(BERT), "tokens": [vocabulary["a"]]})
        assert back["prompt"] == "a"
        other = {"model": "any", "prompt": "a"}
        assert both.post("/tokenize", other) == server.post("/tokenize", other)


def test_only_small_models_default_to_f32_and_none_to_q4(tmp_path):
    assert plan_of(BERT)["models"][0]["quantization"] == "f32"
    sizes = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36}
    large = changed_copy(QWEN3, tmp_path, "config.json", sizes)
    assert plan_of(large, "--memory-limit", "16GiB")["models"][0]["quantization"] == "q8"


def test_one_plan_holds_both_models():
    chat, embedding = plan_of(MODELS / "llama"), plan_of(BERT)
    both = plan_of(MODELS / "llama", "--embedding-model", BERT)
    assert both["models"] == chat["models"] + embedding["models"]
    for key in ("weights_bytes", "kv_cache_bytes", "buffers_bytes"):
        assert both[key] == chat[key] + embedding[key]
    short = ("--memory-limit", chat["total_bytes"])
    refusal = run("plan", MODELS / "llama", "--embedding-model", BERT, *short)
    assert "leave out --embedding-model" in refusal.stderr


@pytest.mark.parametrize(
    ("model", "options", "context"),
    [
        (BERT, [], 300),
        (BERT, ["--context-window-size", 320], 320),
        (BERT, ["--prefill-chunk-size", 40], 40),
        (BERT, ["--max-total-sequence-length", 64], 64),
        (QWEN3, ["--prefill-chunk-size", 40, "--context-window-size", 2000], 2000),
    ],
)
def test_the_longest_input_follows_the_options_and_runs(model, options, context):
    with Server(model, *options, *ONE_THREAD) as server:
        assert len(server.embed([[5] * context, [5], [6] * context])) == 3
        server.post(EMBEDDINGS, {"input": [5] * (context + 1)}, status=400)


def modules(*kinds):
    return [{"path": "", "type": f"sentence_transformers.models.{kind}"} for kind in kinds]


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("modules.json", modules("Transformer", "Pooling", "LSTM"), "models.LSTM"),
        ("modules.json", modules("Transformer"), "must list a Transformer and a Pooling"),
        ("modules.json", [7], "must list objects"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, '"max", which plait does not'),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "cls and mean"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("sentence_bert_config.json", {"config_args": {"layer_norm_eps": 1}}, "layer_norm_eps"),
        ("sentence_bert_config.json", {"tokenizer_args": {"do_lower_case": False}}, "lower_case"),
        ("sentence_bert_config.json", {"model_kwargs": {"subfolder": "b"}}, "subfolder"),
        ("sentence_bert_config.json", {"modality_config": {"text": POOLER}}, "pooler_output"),
        ("sentence_bert_config.json", {"next_years_setting": 1}, "next_years_setting"),
        ("1_Pooling/config.json", {"pooling_mode_median": True}, "pooling_mode_median"),
        ("2_Normalize/config.json", {"module_input_name": "token_embeddings"}, "token_embeddings"),
        ("config_sentence_transformers.json", {"model_type": "CrossEncoder"}, "CrossEncoder"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "not among prompts"),
        ("config.json", {"position_embedding_type": "alibi"}, "alibi"),
        ("config.json", {"architectures": ["BertForTokenClassification"]}, "Classification"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(file, change, words, tmp_path):
    done = run("plan", changed_copy(BERT, tmp_path, file, change))
    assert done.returncode == 1
    assert file in done.stderr
    assert words in done.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["plan", BERT, "--speculative-mode", "ngram"], "no use for --speculative-mode"),
        (["plan", BERT, "--embedding-model", QWEN3], "no use for --embedding-model"),
        (["plan", BERT, "--overrides", "prefill_chunk_size=8;context_window_size=9"], "one step"),
        (["plan", MODELS / "llama", "--embedding-model", MODELS / "gpt2"], "is neither"),
        (["generate", BERT, "--prompt", "a"], "cannot generate text"),
        (["perplexity", QWEN3, "--file", QWEN3 / "config.json"], "has no perplexity"),
    ],
)
def test_an_option_or_command_for_the_other_kind_of_model_is_refused(args, words):
    done = run(*args)
    assert done.returncode in (1, 2)
    assert words in done.stderr
