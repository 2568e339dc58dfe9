"""The npm package in Chromium, and the chat page that runs on it."""

import contextlib
import functools
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from chat_page import browser, context, type_message, wait_for_answer  # noqa: F401
from harness import MODELS
from npm_package import HELPERS, SMOLLM, bundle, example, page_folder, project
from static_host import CORS, ISOLATION, StaticHost

GGUF = MODELS.parent / "gguf/llama.gguf"
PATIENCE_MS = 300_000
WATCH_TASKS = """window.longestTask = 0;
new PerformanceObserver((list) => {
  for (const { duration } of list.getEntries()) longestTask = Math.max(longestTask, duration);
}).observe({ type: "longtask", buffered: true });"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><title>plait</title>")
    (tmp_path / "plait").symlink_to(project() / "node_modules/plait")
    (tmp_path / "model").symlink_to(MODELS / "llama")
    (tmp_path / "a.gguf").write_bytes(GGUF.read_bytes().ljust(12 << 20, b"\0"))
    with StaticHost(tmp_path) as host:
        yield host


@pytest.fixture
def tab(context, site):  # noqa: F811
    def opened():
        page = context.new_page()
        page.goto(site.url)
        return page

    return opened


def run(page, script, module="./plait/index.js", **given):
    head = f"const plait = await import({module!r});{HELPERS}"
    return page.evaluate(f"async (given) => {{{head}{script}}}", given)


@pytest.mark.parametrize("options", [[], ["--splitting", "--minify"]])
def test_the_readmes_example_runs_through_a_bundler(tab, site, options):
    site.headers = ISOLATION
    bundle(example().replace(SMOLLM, "./model/"), site.folder / "out", *options)
    page, lines = tab(), []
    page.on("console", lambda line: line.type == "log" and lines.append(line.text))
    page.evaluate("import('./out/app.js').then(() => {})")
    assert len(lines) == 1 and lines[0]


def test_it_has_threads_from_a_cdn_and_a_second_visit_makes_no_request(tab, site):
    site.headers = ISOLATION
    script = """const engine = await start(given.url, { threads: 2 });
    return [engine.info.threads, await textOf(engine)];"""
    with StaticHost(site.folder, CORS) as cdn:
        given = {"module": f"{cdn.url}/plait/index.js", "url": f"{cdn.url}/model"}
        threads, text = run(tab(), script, **given)
        cdn.seen.clear()
        assert run(tab(), script, **given) == [threads, text] and threads == 2
        assert [path for path, *_ in cdn.seen if not path.startswith("/plait/")] == []


def test_two_tabs_download_once_and_local_files_give_the_same_answer(tab, site):
    pages = [tab(), tab()]
    for page in pages:
        run(page, "window.text = answerOf('./a.gguf');")
    texts = [page.evaluate("text") for page in pages]
    assert [asked for path, asked, _ in site.seen if path == "/a.gguf"].count("bytes=0-") == 2
    script = """
    const file = new File([await (await fetch("a.gguf")).blob()], "a.gguf");
    const root = await navigator.storage.getDirectory();
    const folder = await root.getDirectoryHandle("mine", { create: true });
    const copy = await folder.getFileHandle("a.gguf", { create: true });
    await file.stream().pipeTo(await copy.createWritable());
    return [await answerOf(file), await answerOf(folder, { workerUrl: "plait/worker.js" })];"""
    assert texts[0] and [texts[1], *run(pages[0], script)] == [texts[0]] * 3


def test_a_download_that_is_stopped_goes_on_later(tab, site):
    site.may_send = lambda _, at: at < 10 << 20
    script = """const controller = new AbortController();
    const onProgress = ({ stage }) => stage === "downloading" && controller.abort();
    const { name } = await failure(start("./a.gguf", { onProgress, signal: controller.signal }));
    return [name, await plait.hasModel("./a.gguf")];"""
    page = tab()
    assert run(page, script) == ["AbortError", False]
    site.may_send = lambda *_: True
    script = """await answerOf("./a.gguf");
    const had = await plait.hasModel("./a.gguf");
    return [had, await plait.deleteModel("./a.gguf"), await plait.listModels()];"""
    assert run(page, script) == [True, True, []]


def test_a_load_can_be_stopped_while_the_engine_itself_is_on_its_way(tab):
    page = tab()
    page.route("**/*.wasm", lambda _: None)
    script = "return failure(start('./a.gguf', { signal: AbortSignal.timeout(100) }));"
    assert run(page, script)["name"] == "TimeoutError"


def test_a_full_store_is_a_clear_error_and_is_left_empty(context, tab, site):  # noqa: F811
    page = tab()
    quota = {"origin": site.url, "quotaSize": 2 << 20}
    context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    script = "return [await failure(start('./a.gguf')), await plait.listModels()];"
    error, stored = run(page, script)
    assert (error["kind"], error["code"], stored) == ("storage", "store_full", [])


@pytest.fixture
def page_with(browser):  # noqa: F811
    """Gives a page in another Chromium, which has those flags."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    launch = functools.partial(browser.browser_type.launch, executable_path=program)
    with contextlib.ExitStack() as browsers:
        yield lambda *flags: browsers.enter_context(launch(args=flags)).new_page()


def test_it_runs_on_webgpu_until_the_device_is_lost(page_with, site):
    (site.folder / "worker.js").write_text(
        """import "./plait/worker.js";
        const { requestDevice } = GPUAdapter.prototype;
        GPUAdapter.prototype.requestDevice = async function (wanted) {
          return (self.device = await requestDevice.call(this, wanted));
        };"""
    )
    page = page_with("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader")
    page.goto(site.url)
    script = """const options = { device: "webgpu", context_window_size: 256 };
    window.engine = await start("./model/", { ...options, workerUrl: "worker.js" });
    const body = { ...hello, max_tokens: 3, temperature: 0 };
    return [engine.info.device, await textOf(engine, body),
      await textOf(await start("./model/", { device: "cpu" }), body)];"""
    device, text, on_cpu = run(page, script)
    assert device.startswith("webgpu") and text == on_cpu
    page.workers[0].evaluate("device.destroy()")
    errors = run(page, "return [await failure(textOf(engine)), await failure(textOf(engine))];")
    assert all(each["kind"] == "engine" and "Lost the GPU" in each["message"] for each in errors)


def test_a_page_that_is_not_secure_is_told_why_it_has_no_store(page_with, site):
    page = page_with("--host-resolver-rules=MAP plain.test 127.0.0.1", "--no-proxy-server")
    page.goto(f"http://plain.test:{site.server_port}/")
    script = """const file = new File([await (await fetch("a.gguf")).blob()], "a.gguf");
    return [await failure(start("./a.gguf")), await answerOf(file)];"""
    error, text = run(page, script)
    assert error["code"] == "no_store" and "HTTPS" in error["message"] and text


def test_a_crashed_worker_fails_its_calls(browser, site):  # noqa: F811
    with browser.new_context() as own:
        page = own.new_page()
        page.goto(site.url)
        with page.expect_worker() as started:
            run(page, "window.engine = await start('./a.gguf');")
        started.value.evaluate("() => { onmessage = () => { throw new Error('Broken'); }; }")
        errors = run(page, "return [await failure(textOf(engine)), await failure(engine.stats())];")
    assert [(error["kind"], "Broken" in error["message"]) for error in errors] == [
        ("engine", True)
    ] * 2


def test_the_page_opens_local_files_and_folders(context, tmp_path):  # noqa: F811
    folder = tmp_path / "mine"
    folder.mkdir()
    for name in ("a.gguf", "b.gguf"):
        shutil.copy(GGUF, folder / name)
    page = context.new_page()

    def choose(button, files):
        with page.expect_file_chooser() as chooser:
            page.click(button)
        chooser.value.set_files(files)

    with StaticHost(page_folder(), ISOLATION) as host:
        page.goto(host.url)
        choose("#open-folder", folder)
        expect(page.locator("#load-failure")).to_contain_text("several GGUF models")
        (folder / "b.gguf").rename(folder / "._a.gguf")
        parts = sorted(GGUF.parent.glob("qwen2-*"))
        for button, files in [("folder", folder), ("files", parts), ("folder", MODELS / "llama")]:
            choose(f"#open-{button}", files)
            expect(page.locator("#chooser")).to_be_hidden()
            page.click("#choose-model")
        page.click("#close-chooser")
        expect(page.locator("#choose-model")).to_have_text("llama")
        page.fill("[name=max_tokens]", "5")
        type_message(page, "Hello")
        expect(page.locator("#turns")).to_contain_text("5 tokens")


def test_the_page_opens_offline_but_gives_way_to_another_site(context, tmp_path):  # noqa: F811
    (tmp_path / "index.html").write_text("<!doctype html><title>Another</title>")
    page = context.new_page()
    with StaticHost(page_folder(), {"Cache-Control": "no-cache"}) as host:
        for is_offline in (False, True, True):
            context.set_offline(is_offline)
            page.goto(host.url)
            expect(page.locator("#chooser")).to_be_visible()
        context.set_offline(False)
        host.folder = tmp_path
        page.goto(f"{host.url}/?model=a/b#chat", wait_until="commit")
        expect(page).to_have_title("Another")
        assert page.evaluate("caches.keys()") == []


def test_the_page_chats_with_a_real_model_and_again_offline(context, tmp_path):  # noqa: F811
    from huggingface_hub import snapshot_download

    (tmp_path / "any").mkdir()
    (tmp_path / "any/prefix").symlink_to(page_folder())
    model = snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"])
    (tmp_path / "SmolLM2-135M-Instruct").symlink_to(model)
    context.add_init_script(WATCH_TASKS)
    page = context.new_page()
    shots = Path(os.environ.get("PLAIT_SCREENSHOTS", tmp_path))

    def chat(name):
        expect(page.locator("#about-engine")).to_contain_text("threads", timeout=PATIENCE_MS)
        page.fill("[name=temperature]", "0")
        page.fill("[name=max_tokens]", "40")
        page.click("#new-chat")
        type_message(page, "What is the capital of France?")
        expect(page.locator("#turns")).to_contain_text("Paris", timeout=PATIENCE_MS)
        wait_for_answer(page)
        longest = page.evaluate("longestTask")
        page.screenshot(path=shots / f"{name}.png")
        print(f"{name}: the longest task took {longest} ms")

    with StaticHost(tmp_path) as host:
        page.goto(f"{host.url}/any/prefix/?model=/SmolLM2-135M-Instruct/")
        expect(page.locator("#chooser")).to_be_visible()
        page.screenshot(path=shots / "offer.png")
        assert page.evaluate("crossOriginIsolated")
        assert [path for path, *_ in host.seen if "SmolLM2" in path] == []
        page.click("#load-model")
        expect(page.locator("#progress-text")).to_contain_text("MiB of", timeout=PATIENCE_MS)
        page.screenshot(path=shots / "download.png")
        chat("online")
    context.set_offline(True)
    page.reload()
    chat("offline")
    page.click("#choose-model")
    expect(page.locator("#stored li")).to_have_count(1)
    page.screenshot(path=shots / "stored.png")
    page.locator("#stored .danger").click()
    expect(page.locator("#stored li")).to_have_count(0)
