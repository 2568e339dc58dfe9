// One engine in a worker. Each message is a call: [name, ...arguments].

async function startPlait(model, threads, isRelaxed) {
  const {createCore, bytesSource} = await import('/plait/core.js');
  const core = await createCore({threads, relaxedSimd: isRelaxed});
  await core.mount('bench', {'model.gguf': bytesSource(model)});
  const plan = await core.load({
    model: 'bench/model.gguf',
    device: 'cpu',
    prefix_cache_mode: 'disable',
    speculative_mode: 'disable',
  });
  const run = async (promptTokens, newTokens) => {
    const prompt = Array.from({length: promptTokens}, (_, at) => 1000 + at);
    const body = {prompt, max_tokens: newTokens, temperature: 0, ignore_eos: true};
    for await (const {usage} of await core.request('/v1/completions', body)) {
      if (usage.completion_tokens !== newTokens) throw new Error('The answer ended early.');
    }
  };
  return {description: plan.device_description, prepare() {}, run};
}

async function startPeer(model, threads, isRelaxed) {
  const {default: createModule} = await import(`/peer/peer_${isRelaxed ? 'relaxed' : 'simd128'}.js`);
  const peer = await createModule({threads});
  const check = (succeeded) => {
    if (!succeeded) throw new Error('llama.cpp failed.');
  };
  peer.FS.writeFile('/model.gguf', model, {canOwn: true});
  check(peer._peer_load(threads));
  return {
    description: 'llama.cpp',
    prepare: (tokens, setting) =>
      check(peer._peer_start(threads, tokens, setting.flash_attention, setting.f32_cache)),
    run(promptTokens, newTokens) {
      for (let step = 0; step < newTokens; step++) check(peer._peer_step(step ? 1 : promptTokens));
    },
  };
}

let engine;

const calls = {
  async start(name, url, threads, isRelaxed) {
    const model = new Uint8Array(await (await fetch(url)).arrayBuffer());
    engine = await (name === 'plait' ? startPlait : startPeer)(model, threads, isRelaxed);
    return engine.description;
  },
  // Gives the seconds that a new sequence takes.
  async time(promptTokens, newTokens, setting) {
    engine.prepare(promptTokens + newTokens, setting);
    const start = performance.now();
    await engine.run(promptTokens, newTokens);
    return (performance.now() - start) / 1000;
  },
};

onmessage = ({data: [name, ...values]}) =>
  calls[name](...values).then(
    (result) => postMessage({result}),
    (error) => postMessage({error: String(error?.stack ?? error)}),
  );
