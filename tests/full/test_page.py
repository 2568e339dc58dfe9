"""The chat page in Chromium. Where a test needs a certain answer, the browser is handed one."""

import json
import re
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from harness import MODELS, Server, wait_until

CHAT = "/v1/chat/completions"
expect.set_options(timeout=60_000)

MARKDOWN = """# Title with `code`

Some *emphasis*, **strong**, ***both***, **strong with *more* inside**, ~~gone~~ and __this__.
A snake_case_name, 2 * 3 * 4, \\*escaped\\*, ``a ` tick`` and an *unclosed mark.

1. First
   - nested **item**
   - another

     with a paragraph
2. Second
   ```python
   def f(x):

       return x * 2  # <b>
   ```

7) Seventh
8) Eighth

* one
lazy line
* two

> A [link](https://example.test/a_(b) "title") and <https://example.test/>
> > within

Underlined
===

| Left | Mid | Right |
|:--|:-:|--:|
| `a\\|b` | **c** |

---

    indented code
"""

HOSTILE = """<script>window.ran = 1</script> <img src=x onerror="window.ran = 1">
[a](javascript:window.ran=1) [b]( JaVaScRiPt:alert(1)) [c](data:text/html,x) <javascript:alert(1)>
![picture](http://pictures.test/p.png) [d](https://example.test/"onclick="window.ran=1)

```"><iframe src="/"></iframe>
</code></pre><style>* { display: none }</style>
```
"""


@pytest.fixture(scope="module")
def server():
    with Server(MODELS / "llama", "--served-model-name", "tiny", "--threads", 1) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It fails its test on any script error, breach of the policy or request to another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def visit(page, server, **settings):
    page.goto(server.url)
    expect(page.locator("#model")).to_have_class("ready")
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))


def send(page, text):
    """Gives the request's body."""
    page.get_by_label("Message").fill(text)
    with page.expect_request(f"**{CHAT}") as request:
        page.keyboard.press("Enter")
    return request.value.post_data_json


def ask(page, text):
    body = send(page, text)
    expect(page.get_by_label("Send")).to_be_visible()
    return body


def change_requests(page, **fields):
    def change(route):
        route.continue_(post_data=json.dumps({**route.request.post_data_json, **fields}))

    page.route(f"**{CHAT}", change)


def answer_with(page, *deltas, end="data: [DONE]\n\n"):
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices[-1]["finish_reason"] = "stop"
    body = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices) + end
    page.route(f"**{CHAT}", lambda route: route.fulfill(body=body))


def outline(html):
    """Tags and texts, less what only styles them."""
    parts = []
    unseen = {"p", "figure", "figcaption", "span", "button"}

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            kept = [
                value for name, value in attributes if name in ("href", "start") and value != "1"
            ]
            parts.append("¶" if tag in unseen else (tag, *kept))

        def handle_endtag(self, tag):
            parts.append("¶" if tag in unseen else (f"/{tag}",))

        def handle_data(self, text):
            parts.append(text.strip("\n"))

    Reader().feed(re.sub("<figcaption>.*?</figcaption>", "", html))
    return [part for part in parts if part not in ("", "¶")]


def test_the_conversation_goes_on_from_the_picked_answer(page, server):
    visit(page, server, max_tokens=12, seed=3, temperature=0.8, system="Be brief.")
    page.get_by_role("radio", name="3").check()
    body = ask(page, "Héllo")
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert [body[name] for name in ("n", "max_tokens", "seed", "temperature")] == [3, 12, 3, 0.8]
    assert "top_p" not in body
    boxes = [answer.bounding_box() for answer in page.locator("article").all()]
    assert (len({box["x"] for box in boxes}), len({box["y"] for box in boxes})) == (3, 1)

    page.locator(".pick").nth(2).click()
    page.reload()
    expected = server.post(CHAT, {**body, "stream": False})["choices"][2]["message"]["content"]
    assert [m["content"] for m in ask(page, "More")["messages"][1:]] == ["Héllo", expected, "More"]
    page.get_by_label("New chat").click()
    assert len(ask(page, "Again")["messages"]) == 2


def test_the_plots_move_while_an_answer_streams_and_stop_ends_it(page, server):
    visit(page, server)
    page.get_by_role("radio", name="1").check()
    change_requests(page, ignore_eos=True, temperature=0)
    aborted = server.metrics()["requests_aborted_total"]
    send(page, "Hello")
    for plot in ("speed", "kv", "drafts"):
        expect(page.locator(f"#{plot} b")).to_have_text(re.compile("[1-9]"))
    page.get_by_label("Stop").click()
    wait_until(lambda: server.metrics()["requests_aborted_total"] > aborted)
    expect(page.locator(".ending")).to_have_text("Stopped")
    expect(page.locator("article > .markdown")).not_to_be_empty()
    expect(page.locator("#speed b")).to_have_text("0")


def test_markdown_streams_to_what_markdown_it_gives(page, server):
    visit(page, server)
    html = page.evaluate(
        """async (text) => {
          const { showMarkdown } = await import("./markdown.js");
          const box = document.createElement("div");
          for (let end = 0; end <= text.length; end++) showMarkdown(box, text.slice(0, end));
          return box.innerHTML;
        }""",
        MARKDOWN,
    )
    reference = MarkdownIt("js-default", {"breaks": True})
    assert outline(html) == outline(reference.render(MARKDOWN))


@pytest.mark.parametrize(
    "fragment", ["> ", "- ", "*a ", "*a **b** ", "[", "[a](", "`` ` ", "|-", "http://("]
)
def test_a_model_stuck_in_a_loop_does_not_break_the_page(page, server, fragment):
    visit(page, server)
    answer_with(page, {"content": fragment * 5000 + "end" + "* a" * 5000})
    ask(page, "Hello")
    expect(page.locator("article")).to_contain_text("end")


def test_what_a_model_writes_stays_text(page, server):
    visit(page, server)
    answer_with(page, {"reasoning_content": HOSTILE}, {"content": HOSTILE})
    ask(page, HOSTILE)
    expect(page.locator("article > .markdown")).to_contain_text("<script>window.ran = 1</script>")
    assert page.locator("#turns :is(script, img, iframe, style, [onclick])").count() == 0
    links = page.locator("article > .markdown a").evaluate_all("all => all.map(a => a.host)")
    assert links == ["pictures.test", "example.test"]
    assert page.evaluate("window.ran") is None


def test_reasoning_is_folded_and_not_sent_back(page, server):
    visit(page, server)
    answer_with(page, {"reasoning_content": "Let me see."}, {"content": "Four."})
    ask(page, "2 + 2?")
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me see.")).to_be_visible()
    assert ask(page, "Sure?")["messages"][1] == {"role": "assistant", "content": "Four."}


def test_a_refused_message_comes_back_with_the_reason(page, server):
    visit(page, server, system="~" * 20_000)
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("16384")
    expect(page.get_by_label("Message")).to_have_value("Hello")
    expect(page.locator(".turn")).to_have_count(0)


def test_a_stream_that_breaks_off_says_so_and_can_be_retried(page, server):
    visit(page, server)
    answer_with(page, {"content": "Half"}, end="")
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("closed before")
    answer_with(page, {"content": "Whole"})
    page.get_by_text("Retry").click()
    expect(page.locator("article > .markdown")).to_have_text(["Whole"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_page_asks_for_the_key_and_does_without_metrics(page):
    with Server(MODELS / "llama", "--api-key", "right", "--no-metrics") as locked:
        page.goto(locked.url)
        for key, hint in (("wrong", "started with"), ("right", "not accepted")):
            expect(page.get_by_text(hint)).to_be_visible()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        expect(page.locator("#plots")).to_have_count(0)
        visit(page, locked, max_tokens=3)
        ask(page, "Hello")
        expect(page.locator(".turn footer")).to_contain_text("tokens")


def test_another_site_reads_answers_only_if_it_is_allowed(browser, server):
    call = """url => fetch(url + "/tokenize", {
        method: "POST", headers: {Authorization: "Bearer k"}, body: '{"prompt": "a"}',
    }).then(reply => reply.status, () => "blocked")"""
    flags = ["--api-key", "k", "--allow-origins", server.url]
    with Server(MODELS / "llama", *flags) as allowing, browser.new_page() as page:
        page.goto(f"{server.url}/health")
        assert page.evaluate(call, allowing.url) == 200
        page.goto(f"{allowing.url}/health")
        assert page.evaluate(call, server.url) == "blocked"


def test_a_phone_needs_no_sideways_scrolling_and_follows_the_theme(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, server)
    answer_with(page, {"content": MARKDOWN + "\n" + "long" * 99 + "\n```\n" + "wide " * 99})
    ask(page, "word" * 99)
    for part in ("html", "#scroller"):
        assert page.locator(part).evaluate("box => box.scrollWidth") <= 360
    expect(page.get_by_label("Temperature")).to_be_hidden()
    page.get_by_label("Plots and settings").click()
    expect(page.get_by_label("Temperature")).to_be_visible()

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert brightness("dark") < 64 < 192 < brightness("light")
