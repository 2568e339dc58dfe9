// Compiles the module once for all engines.
import { compile, defaultWasm, hasRelaxedSimd } from "../core/host.js";

let compiled: Promise<WebAssembly.Module> | undefined;

// Most bundlers copy no files, so inline.js imports the module as a script.
async function inlineWasm(isRelaxed: boolean): Promise<ArrayBuffer> {
  const script = await (isRelaxed ? import("./engine_relaxed.base64.js") : import("./engine.base64.js"));
  const text = atob(script.default);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; ++at) bytes[at] = text.charCodeAt(at);
  const { DecompressionStream } = globalThis as unknown as {
    DecompressionStream: new (format: string) => TransformStream;
  };
  const gzipped = new Response(bytes).body as ReadableStream;
  return new Response(gzipped.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

const compileNow = async (isRelaxed: boolean) =>
  compile(IS_INLINE ? await inlineWasm(isRelaxed) : defaultWasm(isRelaxed));

export function compileEngine(): Promise<WebAssembly.Module> {
  compiled ??= compileNow(hasRelaxedSimd()).catch((error) => {
    compiled = undefined; // The network may be back for the next engine.
    throw error;
  });
  return compiled;
}
