"""/v1/rerank on tiny models, against the scores that sentence-transformers gave."""

import asyncio
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from harness import EMBEDDING_MODELS, MODELS, Server, run

RERANK = "/v1/rerank"
RERANKERS = MODELS.parent / "rerankers"
BERT = RERANKERS / "bert"
QWEN3 = RERANKERS / "qwen3-reranker"
ONE_THREAD = ("--threads", 1)
ASK = {"query": "Who wove the cloth?", "documents": ["the weaver", "over and under", "a loom"]}
# Qwen3-Reranker's prompt, in the form that sentence-transformers reads.
QWEN3_TEMPLATE = """\
{%- macro text_of(role, usual="") -%}
{{ messages | selectattr("role", "eq", role) | map(attribute="content") | first | default(usual) }}
{%- endmacro -%}
<|im_start|>system
Judge whether the Document meets the requirements based on the Query and the Instruct provided. \
Note that the answer can only be "yes" or "no".<|im_end|>
<|im_start|>user
<Instruct>: {{ text_of("system", "Guess") }}
<Query>: {{ text_of("query") }}
<Document>: {{ text_of("document") }}<|im_end|>
<|im_start|>assistant
<think>

</think>


"""
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"


def read(path):
    return json.loads(path.read_text())


def logits_of(server, query, documents, **fields):
    body = {"query": query, "documents": documents, "raw_scores": True} | fields
    results = sorted(server.post(RERANK, body)["results"], key=lambda result: result["index"])
    return [result["relevance_score"] for result in results]


def check_scores(server, folder):
    expected = read(folder / "expected.json")
    for query, logits in expected["logits"].items():
        assert logits_of(server, query, expected["documents"]) == pytest.approx(logits, abs=1e-4)
    assert "warning" not in server.log


@pytest.fixture(scope="module")
def bert():
    with Server(BERT, "--served-model-name", "tiny", *ONE_THREAD) as running:
        yield running


@pytest.mark.parametrize("name", ["bert", "xlm-roberta", "modernbert", "qwen3-reranker"])
def test_scores_are_the_references_from_a_folder_a_gguf_file_and_a_conversion(name, tmp_path):
    folder = RERANKERS / name
    sources = [folder, *folder.glob("*.gguf")]
    converted = tmp_path / "converted"
    done = run("convert", sources[name == "modernbert"], "-o", converted, *ONE_THREAD)
    assert done.returncode == 0, done.stderr
    for model in [*sources, converted]:
        with Server(model, *ONE_THREAD) as server:
            check_scores(server, folder)


def test_a_decoder_that_sentence_transformers_saved_follows_its_template(tmp_path):
    folder = shutil.copytree(QWEN3, tmp_path / "model")
    vocabulary = read(folder / "tokenizer.json")["model"]["vocab"]
    modules = [("", "Transformer"), ("1_LogitScore", "LogitScore")]
    files = {
        "modules.json": [{"path": at, "type": f"sentence_transformers.{n}"} for at, n in modules],
        "1_LogitScore/config.json": {
            "true_token_id": vocabulary["yes"],
            "false_token_id": vocabulary["no"],
        },
        "sentence_bert_config.json": {"transformer_task": "text-generation"},
        "config_sentence_transformers.json": {
            "model_type": "CrossEncoder",
            "prompts": {"query": INSTRUCTION},
            "default_prompt_name": "query",
        },
    }
    (folder / "1_LogitScore").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "chat_template.jinja").write_text(QWEN3_TEMPLATE)
    with Server(folder, *ONE_THREAD) as server:
        check_scores(server, QWEN3)
        guessed = logits_of(server, **ASK, instruction="Guess")
        assert logits_of(server, **ASK, instruction="") == guessed != logits_of(server, **ASK)


def test_the_reply_has_the_best_first_with_the_sigmoids_of_their_logits(bert):
    logits = logits_of(bert, **ASK)
    order = sorted(range(3), key=lambda index: -logits[index])
    reply = bert.post(RERANK, ASK)
    assert reply["results"] == [
        {"index": at, "relevance_score": pytest.approx(1 / (1 + math.exp(-logits[at])))}
        for at in order
    ]
    assert reply["model"] == "tiny"
    assert reply["usage"]["total_tokens"] > 0

    objects = [{"text": text} for text in ASK["documents"]]
    fields = {"documents": objects, "top_n": 2, "return_documents": True}
    repeated = [each | {"document": objects[each["index"]]} for each in reply["results"][:2]]
    for path in (RERANK, "/v2/rerank", "/rerank"):
        assert bert.post(path, ASK | fields)["results"] == repeated
    assert bert.post(RERANK, ASK | {"top_n": 9})["results"] == reply["results"]
    assert bert.post(RERANK, ASK | {"documents": []})["results"] == []
    equal = bert.post(RERANK, ASK | {"documents": ["a"] * 40})["results"]
    assert [result["index"] for result in equal] == list(range(40))


def test_a_document_may_be_cut_or_made_of_fields(bert):
    expected = logits_of(bert, "a", ["the over"])
    assert logits_of(bert, "a", ["the over and under"], max_tokens_per_doc=2) == expected
    fields = {"title": "the", "text": "over", "year": 7}
    assert logits_of(bert, "a", [fields], rank_fields=["title", "text"]) == expected
    assert logits_of(bert, "a", ["the " * 2_000_000]) == logits_of(bert, "a", ["the " * 100])


@pytest.mark.parametrize("name", ["bert", "xlm-roberta", "modernbert", "qwen3-reranker"])
def test_a_score_has_the_same_bits_in_any_batch_and_no_text_spells_a_control_token(name):
    folder = RERANKERS / name
    documents = ["the weaver " * (count % 9) + "a" * count for count in range(40)]
    with Server(folder, "--max-num-sequence", 1, "--quantization", "q8", *ONE_THREAD) as server:
        alone = logits_of(server, "the loom", documents)

        def tokens(query, document):
            body = {"query": query, "documents": [document]}
            return server.post(RERANK, body)["usage"]["total_tokens"]

        for added in read(folder / "tokenizer.json")["added_tokens"]:
            # As a token, it would add one at most. XLM-RoBERTa makes < and > of the wide signs.
            text = added["content"]
            for spelled in {text, text.replace("<", "\uff1c").replace(">", "\uff1e")}:
                assert min(tokens("a", "a" + spelled), tokens("a" + spelled, "a")) > (
                    tokens("a", "a") + 1
                )
    step = ("--prefill-chunk-size", 200) if folder == QWEN3 else ()
    with (
        Server(folder, *step, "--max-num-sequence", 40, "--quantization", "q8") as server,
        ThreadPoolExecutor(3) as clients,
    ):
        orders = [slice(None), slice(None, None, -1), slice(1, None, 3)]
        together = clients.map(lambda at: logits_of(server, "the loom", documents[at]), orders)
        assert list(together) == [alone[order] for order in orders]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"query": None}, "query", "is missing"),
        ({"query": ""}, "query", "empty string"),
        ({"documents": "a"}, "documents", "an array of texts"),
        ({"documents": ["a", 7]}, "documents[1]", "a string, or an object"),
        ({"documents": [{"image": "a"}]}, "documents[0].text", "is missing"),
        ({"documents": ["a"] * 10_001}, "documents", "the limit is 10,000"),
        ({"documents": ["a", "a " * 99], "truncate": False}, "documents[1]", "is 64 tokens"),
        ({"top_n": -1}, "top_n", "0 for all"),
        ({"max_tokens_per_doc": 0}, "max_tokens_per_doc", "at least 1"),
    ],
)
def test_a_bad_request_is_a_400_that_names_the_field(bert, fields, param, words):
    error = bert.post(RERANK, ASK | fields, status=400)["error"]
    assert error["param"] == param
    assert words in error["message"]


def test_each_kind_of_model_refuses_the_others_routes(bert, server):
    for path, body in [("/v1/embeddings", {"input": [5]}), ("/v1/completions", {"prompt": "a"})]:
        assert "Use /v1/rerank" in bert.post(path, body, status=400)["error"]["message"]
    assert "not a reranker" in server.post(RERANK, ASK, status=400)["error"]["message"]


def test_among_several_models_a_request_without_a_name_gets_one_of_its_kind(bert):
    with Server(MODELS / "llama", EMBEDDING_MODELS / "bert", BERT, *ONE_THREAD) as server:
        assert server.post(RERANK, ASK)["results"] == bert.post(RERANK, ASK)["results"]
        assert len(server.embed("a")[0]) == 24


def test_a_batch_file_and_the_library_give_the_servers_results(bert, tmp_path):
    expected = bert.post(RERANK, ASK)["results"]
    lines = [ASK, {"url": RERANK, "body": ASK}]
    source, target = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps(line) + "\n" for line in lines))
    done = run("generate", BERT, "--input", source, "--output", target, *ONE_THREAD)
    assert done.returncode == 0, done.stderr
    records = map(json.loads, target.read_text().splitlines())
    assert [record["response"]["body"]["results"] for record in records] == [expected] * 2

    with plait.Engine(BERT, threads=1) as engine:
        reply = engine.rerank(**ASK)
    assert [result.model_dump(exclude_none=True) for result in reply.results] == expected
    with plait.AsyncEngine(BERT, threads=1) as engine:
        assert asyncio.run(engine.rerank(**ASK)) == reply


def test_a_query_that_is_repeated_past_the_memory_for_requests_is_refused(tmp_path):
    folder = shutil.copytree(RERANKERS / "modernbert", tmp_path / "model")
    config = read(folder / "config.json") | {"max_position_embeddings": 8192}
    (folder / "config.json").write_text(json.dumps(config))
    with Server(folder, "--memory-limit", "128MiB", *ONE_THREAD) as server:
        body = {"query": "\x01" * 8000, "documents": [""] * 10_000}
        status, _, text = server.request("POST", RERANK, body)
        assert status in (413, 503), text
        assert "memory" in text
        assert len(server.post(RERANK, ASK)["results"]) == 3
