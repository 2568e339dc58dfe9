"""Installs the npm package in an empty project, as its users do."""

import functools
import json
import os
import re
import tempfile
from pathlib import Path

from harness import ROOT
from packaged import succeed
from packages.archive import VERSION

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SCRATCH = tempfile.TemporaryDirectory()

# Scripts can use all of this.
HELPERS = """
const messages = [{ role: "user", content: "Hello" }];
const hello = { messages, seed: 1, max_tokens: 20 };
const textOf = async (engine, body = hello) =>
  (await engine.chat.completions.create(body)).choices[0].message.content;
const failure = (promise) =>
  promise.then(() => null, (error) => ({ ...error, name: error.name, message: error.message }));
const start = (model, options) =>
  plait.createEngine(model, { threads: 1, logLevel: "error", ...options });
async function answerOf(model, options) {
  const engine = await start(model, options);
  return textOf(engine).finally(() => engine.close());
}
"""


@functools.cache
def dist():
    """With PLAIT_DIST, nothing is built."""
    if folder := os.environ.get("PLAIT_DIST"):
        return Path(folder).resolve()
    succeed(ROOT / "scripts/package", "web")
    return ROOT / "dist"


def page_folder():
    return dist() / f"plait-{VERSION}-page"


@functools.cache
def project():
    folder = Path(_SCRATCH.name)
    (folder / "package.json").write_text('{"type": "module"}')
    options = ("--offline", "--no-audit", "--no-update-notifier", f"--cache={folder}/.npm")
    succeed("npm", "install", *options, dist() / f"plait-{VERSION}.tgz", cwd=folder)
    return folder


def example(page="README.md"):
    [code] = re.findall(r"(?ms)^```js\n(.*?)^```", (ROOT / page).read_text())
    return code


def run_file(file, cache, node="node", **variables):
    """Node must end by itself."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment = own | {"PLAIT_CACHE": str(cache), "HF_ENDPOINT": "http://hub.invalid"} | variables
    return succeed(node, file, cwd=project(), env=environment, timeout=600)


def in_node(script, cache, node="node", **given):
    """Runs the body of an async function, and gives its result."""
    (project() / "script.js").write_text(
        f'import * as plait from "plait";\nconst given = {json.dumps(given, default=str)};\n'
        f"{HELPERS}console.log(JSON.stringify(await (async () => {{{script}}})()));"
    )
    return json.loads(run_file("script.js", cache, node).splitlines()[-1])


def bundle(source, out, *options):
    (project() / "app.js").write_text(source)
    command = ("esbuild", "app.js", "--bundle", "--format=esm", f"--outdir={out}")
    succeed(*command, *options, cwd=project())
