"""Builds the WebAssembly modules, and runs scripts on them in Node."""

import functools
import json
import os
import tempfile
from pathlib import Path

from harness import ROOT
from packaged import succeed
from packages.targets import TOOLS

NODE = TOOLS / "emscripten/bin/node"  # It has relaxed SIMD.

# Scripts can use all of this. `given` holds the caller's values.
HELPERS = """
const all = async (answer) => {
  const chunks = [];
  for await (const chunk of await answer) chunks.push(chunk);
  return chunks;
};
const ask = async (core, path, body) => (await all(core.request(path, body)))[0];
const failure = (promise) =>
  promise.then(() => null, (error) => ({ ...error, message: error.message }));
"""
NODE_HELPERS = """
const mount = async (core, name, folder) => core.mount(name, await plait.folderSources(folder));
const start = async (folder, options = {}, settings = {}) => {
  const core = await plait.createCore({ threads: 1, ...settings });
  await mount(core, "tiny", folder);
  await core.load({ model: "tiny", device: "cpu", ...options });
  return core;
};
// The same files as if on a server, which notes what it is asked for.
const remote = (sources, asked = []) =>
Object.fromEntries(Object.entries(sources).map(([name, source]) => [
  name,
  plait.remoteSource(source.size, async (offset, length) => {
    asked.push([name, offset, length]);
    const bytes = new Uint8Array(length);
    source.read(bytes, offset);
    return bytes;
  }),
]));
"""


@functools.cache
def core_folder():
    """With PLAIT_WEB_CORE, nothing is built."""
    if folder := os.environ.get("PLAIT_WEB_CORE"):
        return Path(folder).resolve()
    succeed(ROOT / "scripts/package", "web")
    return ROOT / "build-packages/web/core"


def in_node(script, node=NODE, **given):
    """Runs the body of an async function, and gives its result. Node must then end by itself."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "script.mjs")
        file.write_text(
            f"import * as plait from {json.dumps((core_folder() / 'core.js').as_uri())};\n"
            f"const given = JSON.parse({json.dumps(json.dumps(given, default=str))});\n"
            f"{HELPERS}{NODE_HELPERS}"
            f"console.log(JSON.stringify(await (async () => {{{script}}})()));"
        )
        return json.loads(succeed(node, file, timeout=1800).splitlines()[-1])
