"""The chat page in Chromium, with its server: models, settings, keys and failures."""

import json
import re

from playwright.sync_api import expect

from chat_page import (
    CHAT,
    answer_with,
    answers,
    ask,
    exchange,
    request_after,
    set_settings,
    type_message,
    visit,
    wait_for_answer,
)
from harness import MODELS, Server, wait_until

pytest_plugins = ["chat_page"]


def test_the_conversation_goes_on_from_the_picked_answer(page, page_server):
    set_settings(page, max_tokens=12, seed=3, temperature=0.8, system="Be brief.")
    page.get_by_role("radio", name="3").check()
    body = ask(page, "Héllo")
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert [body[name] for name in ("n", "max_tokens", "seed", "temperature")] == [3, 12, 3, 0.8]
    assert "top_p" not in body
    boxes = [answer.bounding_box() for answer in page.locator("article").all()]
    assert (len({box["x"] for box in boxes}), len({box["y"] for box in boxes})) == (3, 1)

    page.locator(".pick").nth(2).click()
    page.evaluate("async () => (await import('./store.js')).load()")  # It waits for the write.
    page.reload()
    expect(page.locator(".pick").nth(2)).to_have_text("Picked")
    reply = page_server.post(CHAT, {**body, "stream": False})
    expected = reply["choices"][2]["message"]["content"]
    assert [m["content"] for m in ask(page, "More")["messages"][1:]] == ["Héllo", expected, "More"]
    page.get_by_label("New chat").click()
    assert len(ask(page, "Again")["messages"]) == 2


def test_the_plots_move_while_an_answer_streams_and_stop_ends_it(page, page_server):
    def endless(route):
        fields = {**route.request.post_data_json, "ignore_eos": True, "temperature": 0}
        route.continue_(post_data=json.dumps(fields))

    page.route(f"**{CHAT}", endless)
    aborted = page_server.metrics()["requests_aborted_total"]
    type_message(page, "Hello")
    for plot in ("speed", "kv", "drafts"):
        expect(page.locator(f"#{plot} b")).to_have_text(re.compile("[1-9]"))
    page.get_by_label("Stop").click()
    wait_until(lambda: page_server.metrics()["requests_aborted_total"] > aborted)
    expect(page.locator(".ending")).to_have_text("Stopped")
    expect(answers(page)).not_to_be_empty()
    expect(page.locator("#speed b")).to_have_text("0")


def test_models_and_adapters_are_offered_and_each_chat_keeps_its_own(context):
    embedder, other = MODELS.parent / "embeddings" / "bert", str(MODELS / "qwen3")
    flags = ["--served-model-name", "base", "--threads", 1]
    flags += ["--lora-modules", f"sql={MODELS.parent / 'lora' / 'llama-linear'}"]
    with Server(MODELS / "llama", embedder, other, *flags) as server:
        page = visit(context.new_page(), server.url)
        expect(page.locator("#model option")).to_have_text(["base", "sql (adapter of base)", other])
        set_settings(page, max_tokens=3)
        for model in ("sql", other):
            page.get_by_label("New chat").click()
            page.get_by_label("Model").select_option(model)
            assert ask(page, "Hello")["model"] == model
            expect(page.locator(".turn footer")).to_contain_text("3 tokens")
        page.locator("#chat-list a").last.click()
        expect(page.get_by_label("Model")).to_have_value("sql")


def test_a_server_with_no_model_yet_and_a_slow_load_say_so(context, page_server):
    listed, held, page = [], [], context.new_page()
    page.route("**/v1/models", lambda route: route.fulfill(json={"data": listed}))
    page.route(f"**{CHAT}", lambda route: held.append(route))
    page.goto(page_server.url)
    expect(page.get_by_text("no model that can chat")).to_be_visible()
    listed.append({"id": "large", "max_model_len": None})
    expect(page.get_by_label("Model")).to_have_value("large")
    type_message(page, "Hello")
    expect(page.locator(".ending")).to_have_text("Loading large…")
    page.keyboard.press("Escape")
    expect(page.locator("#message")).to_have_value("Hello")
    expect(page.locator("#chat-list a")).to_have_count(0)


def test_a_refused_message_comes_back_with_the_reason(page):
    set_settings(page, system="~" * 20_000)
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("16384")
    expect(page.locator("#message")).to_have_value("Hello")
    expect(page.locator(".turn")).to_have_count(0)


def test_a_stream_that_breaks_off_says_so_and_can_be_regenerated(page):
    answer_with(page, "Half", end=": A comment.\n\n")
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("closed before")
    answer_with(page, "Whole")
    request_after(page, page.get_by_text("Regenerate").click)
    expect(answers(page)).to_have_text(["Whole"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_keyboard_reaches_every_control_and_a_screen_reader_hears_the_answer(page):
    exchange(page, "Hello", {"reasoning_content": "Hm."}, "Hi.\n\n```c\nint a;\n```")
    expect(page.locator("#announcer")).to_contain_text("Hi.")
    nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    roles = {"button", "link", "textbox", "searchbox", "combobox", "spinbutton", "radio"}
    controls = [node for node in nodes if node.get("role", {}).get("value") in roles]
    assert len(controls) > 20 and all(node["name"]["value"] for node in controls)

    page.evaluate("document.body.addEventListener('focusin', e => (e.target.reached = true))")
    page.locator("#skip").focus()
    for _ in controls:
        page.keyboard.press("Tab")
    missed = page.locator(":is(a, button, select, summary, textarea, input):visible").evaluate_all(
        "all => all.filter(each => !each.reached && each.type != 'radio').map(e => e.outerHTML)"
    )
    assert missed == []
    page.get_by_text("Regenerate").press("Enter")
    wait_for_answer(page)
    expect(page.locator("#send")).to_be_focused()


def test_the_page_asks_for_the_key_and_does_without_metrics(context):
    with Server(MODELS / "llama", "--api-key", "right", "--no-metrics") as locked:
        page = context.new_page()
        page.goto(locked.url)
        for key, hint in (("wrong", "started with"), ("right", "not accepted")):
            expect(page.get_by_text(hint)).to_be_visible()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        expect(page.locator("#plots")).to_have_count(0)
        set_settings(visit(page, locked.url), max_tokens=3)
        ask(page, "Hello")
        expect(page.locator(".turn footer")).to_contain_text("tokens")

        other = context.new_page()
        other.goto(locked.url)
        other.get_by_label("API key").press("Escape")
        other.get_by_text("Enter key").click()
        other.get_by_label("Remember it").check()
        other.get_by_label("API key").fill("right")
        other.keyboard.press("Enter")
        expect(other.locator("#model")).to_be_visible()
        third = visit(context.new_page(), locked.url)
        third.get_by_text("Change or forget").click()
        third.get_by_text("Forget the key", exact=True).click()
        expect(third.locator("#status")).to_have_text("Locked")
        assert "right" not in third.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_another_site_reads_answers_only_if_it_is_allowed(browser, page_server):
    call = """url => fetch(url + "/tokenize", {
        method: "POST", headers: {Authorization: "Bearer k"}, body: '{"prompt": "a"}',
    }).then(reply => reply.status, () => "blocked")"""
    flags = ["--api-key", "k", "--allow-origins", page_server.url]
    with Server(MODELS / "llama", *flags) as allowing, browser.new_page() as page:
        page.goto(f"{page_server.url}/health")
        assert page.evaluate(call, allowing.url) == 200
        page.goto(f"{allowing.url}/health")
        assert page.evaluate(call, page_server.url) == "blocked"
