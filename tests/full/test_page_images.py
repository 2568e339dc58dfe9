"""Images in the chat page, in Chromium."""

import base64
import io
import json
import random

import pytest
from PIL import Image
from playwright.sync_api import expect

from chat_page import ask, request_after, set_settings, type_message, visit
from harness import Server
from pictures import SEER, SEER_FLAGS, TALL, VISION, WIDE, data_url, encoded, part, text

pytest_plugins = ["chat_page"]

HAND_OVER = """([name, data]) => {
  const files = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (sign) => sign.charCodeAt(0));
  files.items.add(new File([bytes], `${name}.png`, { type: "image/png" }));
  const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
  const event = new (name === "paste" ? ClipboardEvent : DragEvent)(name, options);
  document.getElementById("message").dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def seer():
    with Server(SEER, *SEER_FLAGS) as running:
        yield running


@pytest.fixture
def seeing(context, seer):
    page = visit(context.new_page(), seer.url)
    set_settings(page, max_tokens=3)
    return page


def choose(page, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Attach images").click()
    chooser.value.set_files(files)


def test_images_are_sent_saved_regenerated_and_edited(seeing):
    choose(seeing, VISION / "tall.png")
    seeing.evaluate(HAND_OVER, ["paste", encoded(WIDE)])
    seeing.evaluate(HAND_OVER, ["drop", encoded(TALL)])
    expect(seeing.locator("#attached img")).to_have_count(3)
    seeing.get_by_role("button", name="Remove tall.png").click()
    content = [part(data_url(WIDE)), part(data_url(TALL)), text("What?")]
    assert ask(seeing, "What?")["messages"] == [{"role": "user", "content": content}]
    expect(seeing.locator("#attached img")).to_have_count(0)

    seeing.evaluate("async () => (await import('./store.js')).load()")  # It waits for the write.
    seeing.reload()
    expect(seeing.locator(".question img").first).to_have_js_property("naturalWidth", 47)
    again = request_after(seeing, seeing.get_by_role("button", name="Regenerate").click)
    assert again["messages"][0]["content"] == content
    seeing.get_by_role("button", name="Edit").click()
    seeing.get_by_role("button", name="Remove paste.png").click()
    edited = request_after(seeing, seeing.get_by_role("button", name="Ask again").click)
    assert edited["messages"][0]["content"] == content[1:]
    assert [each["content"] for each in ask(seeing, "And?")["messages"]][::2] == [
        content[1:],
        "And?",
    ]


def test_a_photograph_is_sent_upright_and_smaller(seeing):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = 6
    Image.frombytes("L", (2400, 1200), random.Random(1).randbytes(2400 * 1200)).save(
        file, "JPEG", exif=exif
    )
    choose(seeing, {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": file.getvalue()})
    [sent] = ask(seeing, "")["messages"][0]["content"]
    data = base64.b64decode(sent["image_url"]["url"].partition(",")[2])
    assert Image.open(io.BytesIO(data)).size == (1024, 2048)
    expect(seeing).to_have_title("a.jpg · plait")


def test_a_refused_message_keeps_its_images_and_a_bad_file_is_named(seeing):
    seeing.evaluate(HAND_OVER, ["drop", encoded(b"no image")])
    expect(seeing.locator("#problem")).to_contain_text("drop.png is no image")
    seeing.evaluate(HAND_OVER, ["paste", encoded(WIDE)])
    type_message(seeing, "x" * 5000)
    expect(seeing.locator("#problem")).to_contain_text("context length")
    expect(seeing.locator("#attached img")).to_have_count(1)


def test_a_model_that_does_not_see_is_offered_none(page):
    expect(page.locator("#attach")).to_be_hidden()
    page.evaluate(HAND_OVER, ["drop", encoded(WIDE)])
    expect(page.locator("#problem")).to_have_text("tiny takes no images.")


def test_an_imported_chat_can_name_no_url(page):
    answers = [{"content": "A", "reasoning": "", "ending": "stop"}]
    turn = {"id": "t", "parent": "", "question": "Q", "model": "tiny", "note": "", "created": 1}
    turn |= {"revision": 1, "answers": answers}
    chats = [
        {"id": name, "title": name, "tip": "t/0", "renamed": 0, "updated": 1}
        | {"turns": [turn | {"images": [{"name": name, "url": url}]}]}
        for name, url in {"a": data_url(WIDE), "b": "http://images.invalid/a.png"}.items()
    ]
    file = json.dumps({"format": "plait-chats-1", "chats": chats}).encode()
    page.set_input_files(
        "#import-file", {"name": "a.json", "mimeType": "text/json", "buffer": file}
    )
    expect(page.locator("#list-note")).to_have_text("Chats imported: 1. Damaged, and left out: 1.")
