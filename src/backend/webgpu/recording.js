// A command buffer runs only once, so a recording is a list of functions that encode one.
/* exported WebGpuRecording */
/* global heapWords */

// One submission of a recording. Dispatches that follow one another share a pass.
class WebGpuRun {
  constructor(gpu, steps, readBytes) {
    this.device = gpu.device;
    this.readBytes = readBytes;
    this.reads = [];
    this.commands = this.openPass = this.staging = null;
    let ended;
    const checked = gpu.checked(() => {
      if (readBytes > 0) this.staging = gpu.takeStaging(readBytes);
      for (const step of steps) step(this);
      this.flush();
      ended = this.staging?.mapAsync(GPUMapMode.READ, 0, readBytes) ?? this.device.queue.onSubmittedWorkDone();
    });
    this.done = Promise.allSettled([checked, ended]);
  }

  encoder() {
    this.openPass?.end();
    this.openPass = null;
    return (this.commands ??= this.device.createCommandEncoder());
  }

  pass() {
    return (this.openPass ??= this.encoder().beginComputePass());
  }

  flush() {
    if (this.commands) this.device.queue.submit([this.encoder().finish()]);
    this.commands = null;
  }

  // It would overtake the commands that are not yet submitted.
  write(to, offset, words) {
    this.flush();
    this.device.queue.writeBuffer(to, offset, words);
  }
}

class WebGpuRecording {
  // `words` are as api.h describes, and `objects` has the object of each handle.
  constructor(gpu, words, uniforms, objects) {
    this.gpu = gpu;
    this.steps = [];
    this.pipelines = new Set();
    this.readBytes = 0;
    this.uniforms = null;
    let at = 0;
    const next = () => words[at++];
    const object = () => objects[next()] ?? this.uniforms;
    const kinds = [this.dispatch, this.copy, this.fill, this.write, this.read];
    // An error here makes each submission invalid too, so nothing needs to wait for this.
    gpu.checked(() => {
      if (uniforms.length > 0) {
        const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
        this.uniforms = gpu.device.createBuffer({ size: uniforms.byteLength, usage });
        gpu.device.queue.writeBuffer(this.uniforms, 0, uniforms);
      }
      while (at < words.length) this.steps.push(kinds[next()].call(this, next, object));
    });
  }

  destroy() {
    this.uniforms?.destroy();
  }

  // Gives a promise if it has to wait for pipelines.
  submit() {
    const { gpu } = this;
    const run = () => void gpu.pending.push(new WebGpuRun(gpu, this.steps, this.readBytes));
    const compiling = [...this.pipelines].filter((pipeline) => !pipeline.compiled);
    if (compiling.length === 0 && !gpu.failure) return run();
    return gpu.watch(Promise.all(compiling.map((pipeline) => pipeline.ready))).then(run);
  }

  dispatch(next, object) {
    const [pipeline, x, y, z, length] = [object(), next(), next(), next(), next()];
    const entries = Array.from({ length }, (_, at) => ({
      binding: at < length - 2 ? at : at - length + 10, // The uniforms are 8 and 9.
      resource: { buffer: object(), offset: next(), size: next() },
    }));
    const group = this.gpu.device.createBindGroup({ layout: pipeline.layout, entries });
    this.pipelines.add(pipeline);
    return (run) => {
      const pass = run.pass();
      pass.setPipeline(pipeline.compiled);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(x, y, z);
    };
  }

  copy(next, object) {
    const operands = [object(), next(), object(), next(), next()];
    return (run) => run.encoder().copyBufferToBuffer(...operands);
  }

  fill(next, object) {
    const [to, offset, bytes, word] = [object(), next(), next(), next()];
    if (word === 0) return (run) => run.encoder().clearBuffer(to, offset, bytes);
    return (run) => {
      const piece = new Uint32Array(Math.min(bytes, 2 ** 20) / 4).fill(word);
      for (let done = 0; done < bytes; done += piece.byteLength) {
        run.write(to, offset + done, piece.subarray(0, (bytes - done) / 4));
      }
    };
  }

  write(next, object) {
    const [from, to, offset, bytes, countAt] = [next(), object(), next(), next(), next()];
    return (run) => {
      const used = countAt ? heapWords(countAt, 1)[0] : Infinity;
      run.write(to, offset, heapWords(from, Math.min(bytes / 4, used)));
    };
  }

  read(next, object) {
    const [from, offset, to, bytes] = [object(), next(), next(), next()];
    const stagedAt = this.readBytes;
    this.readBytes += bytes;
    return (run) => {
      run.encoder().copyBufferToBuffer(from, offset, run.staging, stagedAt, bytes);
      run.reads.push({ stagedAt, to, bytes });
    };
  }
}
