"""Each protocol's official client, in its default settings, making a call and using its result."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anthropic
import ollama
import openai

from harness import Server
from specification import validate

DESCRIPTION = "Gives the weather in a city."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION: Any = {"name": "weather", "description": DESCRIPTION, "parameters": SCHEMA}


@dataclass
class RoundTrip:
    arguments: Any  # Those of the one call.
    answer: str
    prompt_tokens: list[int]  # Those of each of the two requests.


Weather = Callable[[str], str]


def anthropic_client(server: Server, key: str = "unused") -> anthropic.Anthropic:
    http_client = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(
        base_url=server.url, api_key=key, max_retries=0, http_client=http_client
    )


def ollama_client(server: Server) -> ollama.Client:
    return ollama.Client(server.url, trust_env=False)


def through_responses(server: Server, question: str, weather: Weather) -> RoundTrip:
    def ask(**fields: Any) -> Any:
        tools: Any = [{"type": "function", **FUNCTION}]
        with server.client.responses.stream(model="any", tools=tools, **fields) as stream:
            stream.until_done()
            response = stream.get_final_response()
        validate("Response", json.loads(server.request("GET", f"/v1/responses/{response.id}")[2]))
        return response

    first = ask(input=question)
    [call] = [item for item in first.output if item.type == "function_call"]
    arguments = json.loads(call.arguments)
    result = {"type": "function_call_output", "call_id": call.call_id}
    second = ask(input=[result | {"output": weather(**arguments)}], previous_response_id=first.id)
    return RoundTrip(arguments, second.output_text, [r.usage.input_tokens for r in (first, second)])


def through_messages(server: Server, question: str, weather: Weather) -> RoundTrip:
    tools: Any = [{"name": "weather", "description": DESCRIPTION, "input_schema": SCHEMA}]
    messages: Any = [{"role": "user", "content": question}]
    with anthropic_client(server) as client:

        def ask() -> Any:
            with client.messages.stream(
                model="any", max_tokens=32_000, tools=tools, messages=messages
            ) as stream:
                return stream.get_final_message()

        first = ask()
        [call] = [block for block in first.content if block.type == "tool_use"]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": weather(**call.input)}
        messages += [
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": [result]},
        ]
        second = ask()
    assert (first.stop_reason, second.stop_reason) == ("tool_use", "end_turn")
    counts = [r.usage.input_tokens + r.usage.cache_read_input_tokens for r in (first, second)]
    return RoundTrip(call.input, second.content[-1].text, counts)


def through_ollama(server: Server, question: str, weather: Weather) -> RoundTrip:
    tools = [{"type": "function", "function": FUNCTION}]
    messages: Any = [{"role": "user", "content": question}]
    with ollama_client(server) as client:
        first = list(client.chat("any", messages, tools=tools, stream=True))
        [call] = [call for part in first for call in part.message.tool_calls or []]
        thinking = "".join(part.message.thinking or "" for part in first)
        messages += [
            {"role": "assistant", "thinking": thinking, "tool_calls": [call]},
            {"role": "tool", "tool_name": "weather", "content": weather(**call.function.arguments)},
        ]
        second = list(client.chat("any", messages, tools=tools, stream=True))
    answer = "".join(part.message.content or "" for part in second)
    counts = [parts[-1].prompt_eval_count or 0 for parts in (first, second)]
    return RoundTrip(call.function.arguments, answer, counts)


def through_openai_agents(server: Server, question: str, weather: Weather) -> RoundTrip:
    import agents

    cities = []

    @agents.function_tool(name_override="weather", description_override=DESCRIPTION)
    def look_up(city: str) -> str:
        cities.append(city)
        return weather(city)

    async def run() -> Any:
        async with openai.AsyncOpenAI(
            base_url=f"{server.url}/v1",
            api_key="unused",
            http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
        ) as client:
            model = agents.OpenAIResponsesModel("any", client)
            result = agents.Runner.run_streamed(
                agents.Agent("a", model=model, tools=[look_up]), question
            )
            async for _ in result.stream_events():
                pass
            return result

    agents.set_tracing_disabled(True)  # It would send each run to OpenAI.
    result = asyncio.run(run())
    counts = [response.usage.input_tokens for response in result.raw_responses]
    [city] = cities
    return RoundTrip({"city": city}, result.final_output, counts)


def through_chat_completions(server: Server, question: str, weather: Weather) -> RoundTrip:
    tools: Any = [{"type": "function", "function": FUNCTION}]
    messages: Any = [{"role": "user", "content": question}]

    def ask() -> Any:
        with server.client.chat.completions.stream(
            model="any", messages=messages, tools=tools, stream_options={"include_usage": True}
        ) as stream:
            return stream.get_final_completion()

    first = ask()
    [call] = first.choices[0].message.tool_calls
    assert not first.choices[0].message.content, "the model made up a result"
    arguments = json.loads(call.function.arguments)
    result = {"role": "tool", "tool_call_id": call.id, "content": weather(**arguments)}
    messages += [first.choices[0].message.to_dict(), result]
    second = ask()
    assert second.choices[0].finish_reason == "stop"
    counts = [reply.usage.prompt_tokens for reply in (first, second)]
    return RoundTrip(arguments, second.choices[0].message.content, counts)


ROUND_TRIPS = [
    through_chat_completions,
    through_responses,
    through_openai_agents,
    through_messages,
    through_ollama,
]
