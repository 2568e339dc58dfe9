"""The chat page's saved chats: their versions, their list, and a store that fails."""

import json

from playwright.sync_api import expect

from chat_page import answer_with, answers, exchange, request_after, start_stream, visit

pytest_plugins = ["chat_page"]

# Runs `work` on the page's records, and gives the result of its request.
IN_STORE = """() => new Promise((resolve) => {
  indexedDB.open("plait").onsuccess = ({ target: { result: database } }) => {
    const transaction = database.transaction("chats", "readwrite");
    const request = (WORK)(transaction.objectStore("chats"));
    transaction.oncomplete = () => resolve(request.result);
  };
})"""


def in_store(page, work="records => records.getAll()"):
    return page.evaluate(IN_STORE.replace("WORK", work))


def titles(page):
    return page.locator("#chat-list a")


def add_chat(page, question, answer):
    page.get_by_label("New chat").click()
    exchange(page, question, answer)


def choose(page, title, option):
    page.get_by_label(f"Options for {title}").click()
    page.get_by_role("dialog").get_by_role("button", name=option).click()


def downloaded(page, action):
    with page.expect_download() as download:
        action()
    return download.value.path()


def test_editing_and_regenerating_keep_every_version(page):
    exchange(page, "One", "First")
    exchange(page, "Two", "Second")
    answer_with(page, "Other")
    request_after(page, page.get_by_text("Regenerate").last.click)
    page.get_by_text("Edit", exact=True).first.click()
    page.get_by_label("Edited question").fill("Uno")
    answer_with(page, "Primero")
    body = request_after(page, lambda: page.keyboard.press("Enter"))
    assert body["messages"] == [{"role": "user", "content": "Uno"}]

    in_store(page)  # It waits for the page's own write.
    page.reload()
    expect(answers(page)).to_have_text(["Primero"])
    page.get_by_label("Previous version").press("Enter")
    expect(answers(page)).to_have_text(["First", "Other"])
    expect(page.get_by_label("Previous version").first).to_be_focused()
    page.get_by_label("Previous version").last.click()
    assert exchange(page, "Three", "Third") == ["One", "First", "Two", "Second", "Three"]

    page.route("**/chat/completions", lambda route: route.fulfill(status=500))
    page.get_by_text("Edit", exact=True).first.click()
    page.get_by_label("Edited question").fill("Eins")
    request_after(page, lambda: page.keyboard.press("Enter"))
    expect(page.get_by_label("Edited question")).to_have_value("Eins")
    expect(answers(page)).to_have_text(["First", "Second", "Third"])


def test_chats_are_found_renamed_exported_deleted_and_imported(page):
    add_chat(page, "Cats", "They purr (loudly).")
    add_chat(page, "Dogs", "They bark.")
    page.locator("#message").fill("A draft")
    page.get_by_label("Search chats").fill("(LOUD they")
    expect(titles(page)).to_have_text(["Cats"])
    page.get_by_label("Search chats").clear()
    titles(page).last.click()
    expect(answers(page)).to_have_text(["They purr (loudly)."])
    expect(page.locator("#message")).to_have_value("")
    page.go_back()
    expect(page.locator("#message")).to_have_value("A draft")

    page.get_by_label("Options for Cats").press("Enter")
    page.keyboard.type("<b>Pets\n")
    text = downloaded(page, lambda: choose(page, "<b>Pets", "Export")).read_text()
    assert text == "# <b>Pets\n\n## You\n\nCats\n\n## tiny\n\nThey purr (loudly).\n"
    backup = downloaded(page, page.get_by_text("Export all").click)

    choose(page, "Dogs", "Delete")
    expect(answers(page)).to_have_count(0)
    page.get_by_text("Undo").click()
    expect(answers(page)).to_have_text(["They bark."])
    choose(page, "Dogs", "Delete")
    expect(titles(page)).to_have_text(["<b>Pets"])
    page.reload()
    expect(titles(page)).to_have_text(["<b>Pets"])

    half = {"name": "half.json", "mimeType": "text/plain", "buffer": backup.read_bytes()[:99]}
    page.set_input_files("#import-file", half)
    expect(page.locator("#list-note")).to_contain_text("nothing was imported")
    page.set_input_files("#import-file", backup)
    expect(titles(page)).to_have_text(["Dogs", "<b>Pets"])


def test_an_answer_goes_on_in_the_background_and_outlives_a_reload(page):
    start_stream(page, "Slow")
    page.evaluate("feed('Begun')")
    page.get_by_label("New chat").click()
    page.evaluate("feed(' and ended'); finish()")
    titles(page).click()
    expect(answers(page)).to_have_text(["Begun and ended"])

    start_stream(page, "Cut")
    page.evaluate("feed('Half')")
    expect(answers(page).last).to_have_text("Half")
    in_store(page)
    page.reload()
    expect(answers(page).last).to_have_text("Half")
    start_stream(page, "Never answered")
    page.reload()
    expect(page.locator("#message")).to_have_value("Never answered")


def test_two_tabs_lose_nothing(page, context):
    exchange(page, "Shared", "Start")
    other = visit(context.new_page(), page.url)
    exchange(page, "Seen", "At once")
    expect(answers(other)).to_have_text(["Start", "At once"])
    for tab, name in ((page, "Left"), (other, "Right")):
        start_stream(tab, name)
    for tab, name in ((page, "L"), (other, "R")):
        tab.evaluate("text => { feed(text); finish(); }", name)
    for tab, name in ((page, "L"), (other, "R")):
        expect(tab.locator(".versions").last).to_contain_text("/ 2")
        expect(answers(tab).last).to_have_text(name)

    choose(page, "Shared", "Delete")
    expect(titles(other)).to_have_count(0)
    start_stream(other, "Still here")
    other.evaluate("feed('Yes'); finish()")
    expect(titles(page)).to_have_count(1)
    questions = [turn["question"] for turn in in_store(page)[0]["turns"]]
    assert sorted(questions) == ["Left", "Right", "Seen", "Shared", "Still here"]


def test_a_damaged_record_is_kept_and_spoils_no_other(page):
    add_chat(page, "Good", "Whole")
    add_chat(page, "Open", "Whole")
    record = next(chat for chat in in_store(page) if chat["title"] == "Open")
    record["turns"][0]["parent"] = record["tip"]
    in_store(page, f"records => records.put({json.dumps(record)}, '{record['id']}')")
    in_store(page, "records => records.put('junk', 7)")
    exchange(page, "More", "Saved")
    in_store(page)
    page.evaluate("localStorage['plait.settings'] = '{\"length\": 1, \"n\"'")
    page.reload()
    expect(titles(page)).to_have_text(["Open", "Good"])
    expect(answers(page)).to_have_text(["Whole", "Saved"])
    expect(page.locator("#damaged")).to_contain_text("2")
    exported = json.loads(downloaded(page, page.get_by_text("Export all").click).read_text())
    assert exported["damaged"] == ["junk", record]
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_text("Delete them").click()
    expect(page.locator("#damaged")).to_be_hidden()
    assert len(in_store(page)) == 2


def test_a_full_store_says_so_and_catches_up_when_there_is_room(page):
    add_chat(page, "Old", "Saved")
    in_store(page)
    page.evaluate(
        """() => {
          const { put } = IDBObjectStore.prototype;
          IDBObjectStore.prototype.put = function (...values) {
            return window.hasRoom ? put.apply(this, values) : this.transaction.abort();
          };
        }"""
    )
    add_chat(page, "New", "Not saved")
    exported = downloaded(page, page.locator("#unsaved button").click).read_text()
    assert "Not saved" in exported
    page.evaluate("window.hasRoom = true")
    choose(page, "Old", "Delete")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert [chat["title"] for chat in in_store(page)] == ["New"]


def test_the_page_works_with_no_storage_at_all(context, page_server):
    context.add_init_script(
        """for (const name of ["indexedDB", "localStorage", "sessionStorage"]) {
          Object.defineProperty(window, name, { get() { throw new Error("Forbidden"); } });
        }"""
    )
    page = visit(context.new_page(), page_server.url)
    exchange(page, "One", "First")
    assert exchange(page, "Two", "Second") == ["One", "First", "Two"]
    expect(page.locator("#unsaved")).to_be_visible()
    choose(page, "One", "Delete")
    expect(page.locator("#unsaved")).to_be_hidden()
