// WebLLM's engines in workers. Every engine of plait's has a worker, so the program's own stays idle.
import type { ChatOptions, MLCEngineConfig } from "./config.js";
import { MLCEngine } from "./engine.js";
import { unsupported } from "./mapping.js";

export class WebWorkerMLCEngine extends MLCEngine {
  constructor(readonly worker: unknown, engineConfig?: MLCEngineConfig) {
    super(engineConfig);
  }
}

export class WebWorkerMLCEngineHandler {
  onmessage(event: unknown): void;
  onmessage(): void {
    // Nothing is sent to it.
  }

  setLogitProcessorRegistry(registry?: Map<string, unknown>): void {
    new MLCEngine().setLogitProcessorRegistry(registry);
  }
}

export async function CreateWebWorkerMLCEngine(
  worker: unknown,
  modelId: string | string[],
  engineConfig?: MLCEngineConfig,
  chatOpts?: ChatOptions | ChatOptions[],
): Promise<WebWorkerMLCEngine> {
  const engine = new WebWorkerMLCEngine(worker, engineConfig);
  await engine.reload(modelId, chatOpts);
  return engine;
}

/** A service worker cannot start the engine's worker. */
export const CreateServiceWorkerMLCEngine: (...values: unknown[]) => Promise<MLCEngine> = async () => {
  throw unsupported("engines in service workers", "Call CreateMLCEngine() in the page, or in an offscreen document.");
};
export const CreateExtensionServiceWorkerMLCEngine = CreateServiceWorkerMLCEngine;
