"""Fixtures and steps for the chat page in Chromium. A test can hand the browser its answers."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import MODELS, Server

CHAT = "/v1/chat/completions"
expect.set_options(timeout=60_000)

# Answers each chat request with a stream that `feed` writes to.
STREAM_BY_HAND = """{
  const realFetch = fetch;
  window.fetch = async (path, options) => {
    if (!path.includes("chat")) return realFetch(path, options);
    const start = (stream) => {
      const write = (data) => stream.enqueue(new TextEncoder().encode(`data: ${data}\\n\\n`));
      const send = (choice) => write(JSON.stringify({ choices: [{ index: 0, ...choice }] }));
      window.feed = (content) => send({ delta: { content } });
      window.finish = () => [send({ delta: {}, finish_reason: "stop" }), write("[DONE]")];
      options.signal.onabort = () => stream.error();
    };
    return new Response(new ReadableStream({ start }));
  };
}"""


@pytest.fixture(scope="session")
def page_server():
    with Server(MODELS / "llama", "--served-model-name", "tiny", "--threads", 1) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def context(browser):
    """It fails its test on any script error, breach of the policy or request to another host."""
    faults, own = [], ("http://127.0.0.1:", "blob:")
    with browser.new_context(reduced_motion="reduce") as context:
        context.on("weberror", lambda error: faults.append(error.error.message))
        context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield context
    assert faults == []


@pytest.fixture
def page(context, page_server):
    return visit(context.new_page(), page_server.url)


def visit(page, url):
    page.goto(url)
    expect(page.locator("#model")).to_be_visible()
    return page


def set_settings(page, **settings):
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))


def type_message(page, text):
    page.locator("#message").fill(text)
    page.keyboard.press("Enter")


def wait_for_answer(page):
    expect(page.locator("#send")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def request_after(page, action):
    """Gives the request's body, once its answer is shown."""
    with page.expect_request(f"**{CHAT}") as request:
        action()
    wait_for_answer(page)
    return request.value.post_data_json


def ask(page, text):
    return request_after(page, lambda: type_message(page, text))


def answer_with(page, *deltas, end="data: [DONE]\n\n"):
    """A delta that is a string is its content."""
    choices = [{"index": 0, "delta": {"content": d} if isinstance(d, str) else d} for d in deltas]
    choices[-1]["finish_reason"] = "stop"
    body = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices) + end
    page.route(f"**{CHAT}", lambda route: route.fulfill(body=body))


def exchange(page, question, *deltas):
    answer_with(page, *deltas)
    return [message["content"] for message in ask(page, question)["messages"]]


def start_stream(page, question):
    page.evaluate(f"() => {STREAM_BY_HAND}")
    type_message(page, question)


def answers(page):
    return page.locator("article > .markdown")
