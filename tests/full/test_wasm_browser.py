"""The engine in WebAssembly, in a worker in Chromium."""

import functools
import http.server
import json
import shutil
import threading

import pytest

from chat_page import browser  # noqa: F401
from harness import MODELS, Server
from packaged import succeed
from wasm import HELPERS, core_folder

MODEL = MODELS / "llama"
FILES = [file.name for file in MODEL.iterdir() if file.is_file()]
BODY = {"messages": [{"role": "user", "content": "Hello"}], "seed": 1, "max_tokens": 20}

# A bundle is its own threads' script.
WORKER = (
    """import * as plait from "./core/core.js";"""
    + HELPERS
    + """
async function sourceOf(name, kind) {
  const blob = await (await fetch(`model/${name}`)).blob();
  if (kind === "blob") return plait.blobSource(blob);
  const file = await (await navigator.storage.getDirectory()).getFileHandle(name, { create: true });
  const handle = await file.createSyncAccessHandle();
  handle.write(await blob.arrayBuffer());
  return plait.handleSource(handle);
}
async function chat({ files, kind, body, isBundled }) {
  const logs = [];
  const threadUrl = isBundled ? import.meta.url : undefined;
  const onLog = (_, text) => logs.push(text);
  const core = await plait.createCore({ threads: 2, threadUrl, onLog });
  const sources = {};
  for (const name of files) sources[name] = await sourceOf(name, kind);
  await core.mount("tiny", sources);
  const { device_description: device } = await core.load({ model: "tiny", device: "cpu" });
  const chunks = await all(core.request("/v1/chat/completions", { ...body, stream: true }));
  await core.close();
  const text = chunks.map((chunk) => chunk.choices[0].delta.content ?? "").join("");
  return { device, logs, text };
}
if (!self.name.startsWith("em-pthread")) {
  onmessage = ({ data }) => chat(data).then(postMessage, (error) => postMessage(error.stack));
}"""
)
ASK_WORKER = """([script, job]) => new Promise((resolve) => {
  const worker = new Worker(script, { type: "module" });
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = (error) => resolve(error.message ?? "The worker did not load.");
  worker.postMessage(job);
})"""


class Files(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        if self.server.isolates:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(core_folder(), folder / "core")
    shutil.copytree(MODEL, folder / "model")
    for module in core_folder().glob("*.wasm"):
        shutil.copy(module, folder)  # esbuild copies no assets.
    (folder / "index.html").write_text("<!doctype html><title>plait</title>")
    (folder / "worker.js").write_text(WORKER)
    options = ["--bundle", "--minify", "--format=esm", "--outfile=bundle.js"]
    succeed("esbuild", "worker.js", *options, cwd=folder)
    handler = functools.partial(Files, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def native_text():
    with Server(MODEL, "--threads", 1) as server:
        return server.post("/v1/chat/completions", BODY)["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("isolated", "kind", "script"),
    [
        (True, "blob", "worker.js"),
        (True, "handle", "bundle.js"),
        (False, "handle", "worker.js"),
        (False, "blob", "bundle.js"),
    ],
)
def test_a_worker_streams_the_native_answer(browser, site, native_text, isolated, kind, script):  # noqa: F811
    site.isolates = isolated
    job = {"files": FILES, "kind": kind, "body": BODY, "isBundled": script == "bundle.js"}
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        result = page.evaluate(ASK_WORKER, [script, job])
    assert isinstance(result, dict), result
    assert result["text"] == native_text
    assert result["device"].endswith("2 threads" if isolated else "1 thread")
    assert ("not cross-origin isolated" in json.dumps(result["logs"])) != isolated
