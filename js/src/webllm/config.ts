// WebLLM's records of models, and its functions for the cache.
import type { EngineOptions } from "../options.js";
import { deleteModel, hasModel } from "../store/models.js";
import { recordOf } from "./mapping.js";

export interface ChatOptions {
  context_window_size?: number;
  sliding_window_size?: number;
  attention_sink_size?: number;
  prefill_chunk_size?: number;
  max_history_size?: number;
  temperature?: number;
  top_p?: number;
  repetition_penalty?: number;
  frequency_penalty?: number;
  presence_penalty?: number;
  conv_config?: { system_message?: string };
}

export const ModelType = { LLM: 0, embedding: 1, VLM: 2 } as const;

/** Only the first three fields have any effect: plait needs no library for a model, and plans memory itself. */
export interface ModelRecord {
  model: string;
  model_id: string;
  overrides?: ChatOptions;
  model_lib?: string;
  model_type?: number;
  vram_required_MB?: number;
  low_resource_required?: boolean;
  buffer_size_required_bytes?: number;
  required_features?: string[];
}

export interface AppConfig {
  model_list: ModelRecord[];
  /** These have no effect: models are always kept in OPFS. */
  useIndexedDBCache?: boolean;
  cacheBackend?: string;
}

export interface InitProgressReport {
  progress: number;
  timeElapsed: number;
  text: string;
}
export type InitProgressCallback = (report: InitProgressReport) => void;
export type LogLevel = "TRACE" | "DEBUG" | "INFO" | "WARN" | "ERROR" | "SILENT";

export interface MLCEngineConfig {
  appConfig?: AppConfig;
  initProgressCallback?: InitProgressCallback;
  logLevel?: LogLevel;
  /** Any processor is refused. */
  logitProcessorRegistry?: Map<string, unknown>;
  /** plait's own, for each model. */
  engineOptions?: Omit<EngineOptions, "onProgress" | "signal">;
}

/** A few small models to start with. Any other needs no record. */
export const prebuiltAppConfig: AppConfig = {
  model_list: ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", "Qwen/Qwen3-0.6B"].map(
    (model) => ({ model, model_id: model }),
  ),
};

/** Programs join these into a `model_lib`, which is not used. */
export const modelLibURLPrefix = "";
export const modelVersion = "";

export const hasModelInCache = (id: string, appConfig?: AppConfig) => hasModel(recordOf(id, appConfig).model);

export async function deleteModelAllInfoInCache(id: string, appConfig?: AppConfig): Promise<void> {
  await deleteModel(recordOf(id, appConfig).model);
}

// A model is stored as a whole, and has no code of its own.
export const deleteModelInCache = deleteModelAllInfoInCache;
export const deleteChatConfigInCache: typeof deleteModelInCache = async () => {};
export const deleteModelWasmInCache: typeof deleteModelInCache = async () => {};
