"""The protocols' official clients on a real model, and streams that wait behind a long prefill."""

from contextlib import ExitStack

import pytest

from clients import ROUND_TRIPS
from harness import Server

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUESTION = "What is the weather in Oslo? Use the tool, then tell me the temperature."


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    greedy = tmp_path_factory.mktemp("greedy") / "generation_config.json"
    greedy.write_text('{"do_sample": false}')
    with Server(
        MODEL, "--quantization", "q8", "--generation-config", greedy, "--threads", 2
    ) as server:
        yield server


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
def test_a_streamed_call_and_its_result_make_the_round_trip(model, round_trip):
    trip = round_trip(model, QUESTION, lambda city: f"{city}: rain, 17 degrees")
    assert trip.arguments == {"city": "Oslo"}
    assert "17" in trip.answer


SIGNS_OF_LIFE = {
    "/v1/chat/completions": b'"content":""',
    "/v1/responses": b'"response.in_progress","sequence_number":2',
    "/v1/messages": b"event: ping",
    "/api/chat": b'"content":""',
}


def test_streams_show_signs_of_life_during_a_long_prefill(model):
    messages = [{"role": "user", "content": "word " * 7000}]
    with ExitStack() as opened:
        streams = {}
        for path, sign in SIGNS_OF_LIFE.items():
            body = {"input" if "responses" in path else "messages": messages, "stream": True}
            streams[opened.enter_context(model.begin(body, path))] = sign
        for stream, sign in streams.items():
            stream.settimeout(10)
            received = stream.recv(4096)
            assert received.startswith(b"HTTP/1.1 200")
            while sign not in received:
                more = stream.recv(4096)
                assert more
                received += more
