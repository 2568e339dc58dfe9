// An Emscripten library with the functions of api.h.
/* global WebGpu, WebGpuDevice, WebGpuRecording, heapWords */
const webGpuLibrary = {
  $WebGpu: {
    objects: {},
    handles: 0,
    task: null,
    failure: "",

    keep(object) {
      if (!object) return 0;
      WebGpu.objects[++WebGpu.handles] = object;
      return WebGpu.handles;
    },

    start(promise) {
      WebGpu.task = promise?.then(WebGpu.keep, (error) => {
        WebGpu.failure = String(error?.message ?? error).trim().replace(/\.$/, "");
        return -1;
      });
      return !!promise;
    },
  },

  webgpu_await: "WebAssembly.Suspending ? new WebAssembly.Suspending(() => WebGpu.task) : () => -1",

  webgpu_failure: (text, room) => stringToUTF8(WebGpu.failure, text >>> 0, room),

  webgpu_describe: (facts) => {
    const store = ({ name, kind, hasPackedDot, subgroupSize, memoryMib }) => {
      heapWords(facts, 4).set([kind, hasPackedDot, subgroupSize, memoryMib]);
      stringToUTF8(name, (facts >>> 0) + 16, 256);
    };
    return WebGpu.start(WebAssembly.Suspending && WebGpuDevice.describe().then(store));
  },

  webgpu_open: (wantsSubgroups, patience) => WebGpu.start(WebGpuDevice.open(wantsSubgroups, patience)),

  webgpu_allocate: (device, bytes) => WebGpu.start(WebGpu.objects[device].allocate(bytes)),

  webgpu_submit: (recording) => WebGpu.start(WebGpu.objects[recording].submit()),

  webgpu_wait: (device, latest) => {
    const gpu = WebGpu.objects[device];
    return (gpu.pending.length > latest || !!gpu.failure) && WebGpu.start(gpu.wait(latest));
  },

  webgpu_pipeline: (device, wgsl, bindings, writable) =>
    WebGpu.keep(WebGpu.objects[device].pipeline(UTF8ToString(wgsl >>> 0), bindings, writable)),

  webgpu_record: (device, steps, stepWords, uniforms, uniformWords) => {
    const lists = [heapWords(steps, stepWords), heapWords(uniforms, uniformWords)];
    return WebGpu.keep(new WebGpuRecording(WebGpu.objects[device], ...lists, WebGpu.objects));
  },

  webgpu_free: (handle) => {
    WebGpu.objects[handle].destroy?.();
    delete WebGpu.objects[handle];
  },

  webgpu_forget: (device, address, bytes) => WebGpu.objects[device].forget(address >>> 0, bytes),
};

autoAddDeps(webGpuLibrary, "$WebGpu");
addToLibrary({ ...webGpuLibrary, $WebGpu__deps: ["$stringToUTF8", "$UTF8ToString"] });
