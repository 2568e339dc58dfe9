"""Every check of tests/backend/gpu/checks.cpp through WebGPU, on SwiftShader.

It takes about two seconds to compile each variant of a matmul. PLAIT_TEST_GPU_CHECKS is a regular
expression for the names of the checks to run.
"""

import os
import re

import pytest

from packaged import build_tests
from webgpu import gpu_browser, page_of  # noqa: F401

BASELINE, INTEGER_DOT = 0, 2  # These are gpu::Features.
AN_HOUR = 3_600_000
START = """async () => {
  const module = await (await import("./webgpu_checks.mjs")).default();
  window.call = async (name, ...values) =>
    module.UTF8ToString((await WebAssembly.promising(module.wasmExports[name])(...values)) >>> 0);
}"""


@pytest.fixture(scope="module")
def folder():
    return build_tests("web", "webgpu_checks")


@pytest.fixture
def page(gpu_browser, folder):  # noqa: F811
    with page_of(gpu_browser, folder) as page:
        page.evaluate(START)
        yield page


def call(page, *arguments):
    return page.evaluate("(all) => call(...all)", list(arguments))


def failures(page, flags):
    """`flags` matches whether a check is quick, and whether it fits small buffers."""
    wanted = re.compile(f"{flags}.*(?:{os.environ.get('PLAIT_TEST_GPU_CHECKS', '')})")
    results = {}
    for index, line in enumerate(call(page, "list_checks").splitlines()):
        if wanted.match(line):
            results[line[2:]] = call(page, "run_check", index)
            print(f"{line[2:]}: {results[line[2:]] or 'passed'}", flush=True)
    assert results
    return {name: fault for name, fault in results.items() if fault}


def test_every_op_and_format_conforms_and_is_invariant(page):
    assert call(page, "open_device", INTEGER_DOT, False, AN_HOUR) == ""
    assert failures(page, "..") == {}


def test_each_kernel_does_so_with_no_optional_feature_and_in_small_buffers(page):
    assert call(page, "open_device", BASELINE, True, AN_HOUR) == ""
    assert failures(page, "11") == {}


MISHAPS = {
    "lost": (
        """const { requestDevice } = GPUAdapter.prototype, { submit } = GPUQueue.prototype;
        let device;
        GPUAdapter.prototype.requestDevice = async function (wanted) {
          return (device = await requestDevice.call(this, wanted));
        };
        GPUQueue.prototype.submit = function (all) {
          device.destroy();
          submit.call(this, all);
        };""",
        "Lost the GPU, .*swiftshader.*destroyed",
    ),
    "silent": (
        "GPUBuffer.prototype.mapAsync = () => new Promise(() => {});",
        "Lost the GPU, .*no answer for 5 s",
    ),
    "invalid work": (
        """const { clearBuffer } = GPUCommandEncoder.prototype;
        GPUCommandEncoder.prototype.clearBuffer = function (buffer) {
          clearBuffer.call(this, buffer, 0, 4096);
        };""",
        "Lost the GPU, .*4096",
    ),
    "full": (
        "GPUDevice.prototype.popErrorScope = async () => new GPUOutOfMemoryError('full');",
        "swiftshader.* has no room for 32 B.* for a test.*lower gpuMemoryBytes",
    ),
}


@pytest.mark.parametrize(("script", "message"), MISHAPS.values(), ids=MISHAPS.keys())
def test_a_mishap_is_a_clear_error_and_stays_one(page, script, message):
    page.evaluate(f"() => {{ {script} }}")
    assert call(page, "open_device", INTEGER_DOT, False, 5000) == ""
    first = call(page, "run_check", 0)
    assert re.search(message, first, re.DOTALL | re.IGNORECASE), first
    assert call(page, "run_check", 0) == first
