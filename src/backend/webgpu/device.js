// The browser's side of a device. It is part of the module's glue, with recording.js and api.js.
/* exported WebGpuDevice */

// Memory grows, so no view of it is kept.
const heapWords = (address, count) => new Uint32Array(wasmMemory.buffer, address >>> 0, count);

class WebGpuDevice {
  static async adapter() {
    const api = globalThis.navigator?.gpu;
    if (!api && globalThis.isSecureContext === false) {
      throw new Error("WebGPU needs a page from HTTPS or localhost");
    }
    if (!api) throw new Error("there is no WebGPU here");
    const adapter = await api.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw new Error("the browser offers no WebGPU adapter");
    return adapter;
  }

  // WebGPU tells neither a GPU's memory nor whether it is a card of its own.
  static async describe() {
    const { info, features } = await WebGpuDevice.adapter();
    const name = info.description || `${info.vendor} ${info.architecture}`.trim() || "a GPU";
    const isSoftware = info.isFallbackAdapter || /swiftshader|llvmpipe|warp|basic render/i.test(name);
    const guess = Math.min((navigator.deviceMemory ?? 4) / 2, 4) * 2 ** 30;
    return {
      name,
      kind: isSoftware ? 2 : info.vendor === "nvidia" ? 0 : 1,
      hasPackedDot: !!navigator.gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product"),
      subgroupSize: features.has("subgroups") ? info.subgroupMinSize ?? 4 : 0,
      memoryMib: Math.min((Module["gpuMemoryBytes"] ?? guess) / 2 ** 20, 2 ** 31),
    };
  }

  static async open(wantsSubgroups, patience) {
    const requiredFeatures = wantsSubgroups ? ["subgroups"] : [];
    const adapter = await WebGpuDevice.adapter();
    return new WebGpuDevice(await adapter.requestDevice({ requiredFeatures }), patience);
  }

  constructor(device, patience) {
    this.device = device;
    this.patience = Math.min(patience, 2 ** 31 - 1);
    this.pending = [];
    this.stagings = [];
    this.layouts = {};
    this.failure = null;
    this.wake = null;
    this.fail = (error) => {
      this.failure ??= new Error(error.message || "the browser gave no reason");
      this.wake?.();
    };
    device.lost.then(this.fail);
    device.onuncapturederror = (event) => this.fail(event.error);
  }

  destroy() {
    this.device.destroy();
  }

  // Ends when the promise does, and throws if the device has failed by then or takes too long.
  async watch(promise) {
    const message = `it gave no answer for ${this.patience / 1000} s`;
    const timer = setTimeout(this.fail, this.patience, { message });
    await new Promise((resolve) => {
      this.wake = resolve;
      if (this.failure) resolve();
      promise.then(resolve, this.fail);
    });
    clearTimeout(timer);
    if (this.failure) throw this.failure;
    return promise;
  }

  // Invalid work does nothing, and would leave stale results. So the promise that this returns ends
  // only once any error in `work` has failed the device.
  checked(work) {
    const filters = ["out-of-memory", "validation"];
    for (const filter of filters) this.device.pushErrorScope(filter);
    try {
      work();
    } catch (error) {
      this.fail(error);
    }
    const note = (error) => error && this.fail(error);
    return Promise.all(filters.map(() => this.device.popErrorScope().then(note, note)));
  }

  // Gives null if there is no room.
  async allocate(size) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.device.pushErrorScope("out-of-memory");
    const buffer = this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
    return (await this.watch(this.device.popErrorScope())) ? null : buffer;
  }

  pipeline(code, bindings, writable) {
    const entry = (binding, type) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } });
    const storage = (_, at) => entry(at, (writable >> at) & 1 ? "storage" : "read-only-storage");
    const layout = (this.layouts[[bindings, writable]] ??= this.device.createBindGroupLayout({
      entries: [...Array.from({ length: bindings }, storage), entry(8, "uniform"), entry(9, "uniform")],
    }));
    const pipeline = { layout, compiled: null };
    pipeline.ready = this.device
      .createComputePipelineAsync({
        layout: this.device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module: this.device.createShaderModule({ code }) },
      })
      .then((compiled) => (pipeline.compiled = compiled), this.fail);
    return pipeline;
  }

  // Results pass through one of these, since a buffer that can be mapped can be used for no more.
  takeStaging(size) {
    const spare = this.stagings.findIndex((buffer) => buffer.size >= size);
    if (spare >= 0) return this.stagings.splice(spare, 1)[0];
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    return this.device.createBuffer({ size, usage });
  }

  // The memory plan has room for only a few small ones.
  returnStaging(staging) {
    staging.unmap();
    this.stagings.unshift(staging);
    this.stagings.splice(staging.size > 2 ** 22 ? 0 : 4, 1)[0]?.destroy();
  }

  async wait(latest) {
    const ending = this.pending.splice(0, Math.max(this.pending.length - latest, 0));
    await this.watch(Promise.all(ending.map((run) => run.done)));
    for (const { staging, readBytes, reads } of ending.filter((run) => run.staging)) {
      if (staging.mapState !== "mapped") throw new Error("its results cannot be read");
      const mapped = staging.getMappedRange(0, readBytes);
      for (const { stagedAt, to, bytes } of reads) {
        heapWords(to, bytes / 4).set(new Uint32Array(mapped, stagedAt, bytes / 4));
      }
      this.returnStaging(staging);
    }
  }

  forget(address, bytes) {
    const isOutside = ({ to }) => to < address || to >= address + bytes;
    for (const run of this.pending) run.reads = run.reads.filter(isOutside);
  }
}
