"""The whole engine on WebGPU, in a worker. SwiftShader stands in for a GPU."""

import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from harness import MODELS
from wasm import HELPERS, core_folder
from webgpu import gpu_browser, page_of  # noqa: F401

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
IN_WORKER = """(code) => new Promise((resolve) => {
  const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  const worker = new Worker(url, { type: "module" });
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = (error) => resolve({ crash: error.message });
})"""
START = """
const warnings = [];
const start = async (settings = {}) => {
  const plait = await import(`${location.origin}/core/core.js`);
  const onLog = (_, text) => warnings.push(text);
  const core = await plait.createCore({ threads: 1, onLog, ...settings });
  const sources = {};
  for (const name of files) {
    const bytes = await (await fetch(`${location.origin}/model/${name}`)).arrayBuffer();
    sources[name] = plait.bytesSource(new Uint8Array(bytes));
  }
  await core.mount("model", sources);
  return core;
};
const load = (core, options) => core.load({ model: "model", context_window_size: 256, ...options });
const complete = async (core, prompt, max_tokens = 4) => {
  const body = { prompt, max_tokens, temperature: 0, logprobs: 1, ignore_eos: true };
  return (await ask(core, "/v1/completions", body)).choices[0];
};
"""
AS_HARDWARE = """Object.defineProperty(GPUAdapter.prototype, "info", {
  get: () => ({ vendor: "some", architecture: "gpu", subgroupMinSize: 4 }),
});"""
IDLE_KERNELS = """const { createShaderModule } = GPUDevice.prototype;
GPUDevice.prototype.createShaderModule = function () {
  return createShaderModule.call(this, { code: "@compute @workgroup_size(1) fn main() {}" });
};"""


@pytest.fixture
def run(gpu_browser, tmp_path):  # noqa: F811
    """Runs the body of an async function in a worker, and gives its result."""

    def in_worker(script, model=MODELS / "llama"):
        (tmp_path / "core").symlink_to(core_folder())
        (tmp_path / "model").symlink_to(model)
        files = [file.name for file in model.iterdir() if file.is_file()]
        code = f"""const files = {json.dumps(files)}; {HELPERS} {START}
        const crash = (error) => postMessage({{ crash: error.stack }});
        (async () => {{ {script} }})().then(postMessage, crash);"""
        with page_of(gpu_browser, tmp_path) as page:
            result = page.evaluate(IN_WORKER, code)
        assert "crash" not in result, result["crash"]
        return result

    return in_worker


def test_tokens_are_the_same_alone_and_in_a_batch_and_the_worker_stays_awake(run):
    result = run("""
      const prompts = ["Once upon a time there was a very long prompt", "Hi", "The end"];
      const core = await start();
      await load(core, { device: "cpu", quantization: "q8" });
      const onCpu = await complete(core, prompts[0]);
      await core.unload();
      const options = { device: "webgpu", quantization: "q8", prefix_cache_mode: "disable" };
      const { places } = await load(core, options);
      let ticks = 0;
      setInterval(() => ++ticks, 1);
      await complete(core, prompts[1], 1);
      const ticksInOneStep = ticks;
      const alone = [];
      for (const prompt of prompts) alone.push(await complete(core, prompt));
      const together = await Promise.all(prompts.map((prompt) => complete(core, prompt)));
      return { places, onCpu, alone, together, ticksInOneStep, warnings };""")
    assert [(place["device"], place["layers"]) for place in result["places"]] == [
        ("cpu", 0),
        ("webgpu:0", 2),
    ]
    assert result["together"] == result["alone"]
    on_cpu, on_gpu = result["onCpu"], result["alone"][0]
    assert on_gpu["text"] == on_cpu["text"]
    expected = pytest.approx(on_cpu["logprobs"]["token_logprobs"], abs=0.05)
    assert on_gpu["logprobs"]["token_logprobs"] == expected
    assert result["ticksInOneStep"] > 20
    assert result["warnings"] == []


OBSTACLES = {
    "there is no WebGPU": "delete WorkerNavigator.prototype.gpu;",
    "no WebGPU adapter": "GPU.prototype.requestAdapter = async () => null;",
    "needs JSPI": "delete WebAssembly.Suspending; delete WebAssembly.promising;",
    "failed its self-check (wrong results)": AS_HARDWARE + IDLE_KERNELS,
    "software driver": "",
}


@pytest.mark.parametrize(("reason", "setup"), OBSTACLES.items(), ids=OBSTACLES.keys())
def test_the_cpu_takes_over_and_the_reason_is_given(run, reason, setup):
    result = run(f"""{setup}
      const core = await start();
      const refusal = await failure(core.plan({{ model: "model", device: "webgpu" }}));
      const {{ places }} = await load(core, {{}});
      return {{ refusal, places, warnings, answer: await complete(core, "Hi") }};""")
    assert [place["device"] for place in result["places"]] == ["cpu"]
    assert len(result["answer"]["logprobs"]["tokens"]) == 4
    [warning] = result["warnings"]
    assert warning.startswith("Using the CPU")
    assert reason in warning
    assert reason in result["refusal"]["message"] if setup else result["refusal"] is None


def test_a_model_that_the_budget_cannot_hold_runs_on_the_cpu(run):
    result = run("""
      const core = await start({ gpuMemoryBytes: 2 ** 20 });
      const { places } = await load(core, { device: "webgpu" });
      return { places, warnings, answer: await complete(core, "Hi") };""")
    assert result["places"][0]["layers"] == 2
    assert len(result["answer"]["logprobs"]["tokens"]) == 4
    [warning] = result["warnings"]
    assert "2 of the 2 layers" in warning
    assert "budget of 1.0 MiB" in warning


def test_a_lost_device_is_an_error_and_the_next_load_opens_another(run):
    result = run(f"""{IDLE_KERNELS}
      const {{ requestDevice }} = GPUAdapter.prototype;
      const devices = [];
      GPUAdapter.prototype.requestDevice = async function (wanted) {{
        devices.unshift(await requestDevice.call(this, wanted));
        return devices[0];
      }};
      const core = await start();
      await core.plan({{ model: "model", device: "webgpu" }});
      devices[0].destroy();
      const inLoad = await failure(load(core, {{ device: "webgpu" }}));
      await load(core, {{ device: "webgpu" }});
      devices[0].destroy();
      const inStep = await failure(complete(core, "Hi"));
      await core.unload();
      await load(core, {{ device: "webgpu" }});
      return {{ errors: [inLoad, inStep], opened: devices.length }};""")
    assert result["opened"] == 3
    for error in result["errors"]:
        assert error["kind"] == "engine"
        assert "Lost the GPU" in error["message"]


def test_hardware_is_chosen_once_it_passes_the_self_check(run):
    result = run(f"""{AS_HARDWARE}
      const core = await start();
      const {{ places }} = await load(core, {{ quantization: "q8" }});
      return {{ places, warnings, answer: await complete(core, "Hi") }};""")
    assert result["places"][1]["layers"] == 2
    assert result["warnings"] == []
    assert len(result["answer"]["logprobs"]["tokens"]) == 4


def test_a_real_model_answers(run):
    folder = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    script = """const core = await start();
      const { places } = await load(core, { device: "webgpu", quantization: "q8" });
      return { places, ...(await complete(core, "The capital of France is", 3)) };"""
    result = run(script, folder)
    print(result["text"])
    assert result["places"][1]["layers"] == 30
    assert result["text"].startswith(" Paris")
