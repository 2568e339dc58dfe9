// WebLLM's names and options, as plait's.
import { usageError } from "../errors.js";
import type { EngineOptions } from "../options.js";
import type { AppConfig, ChatOptions, LogLevel, ModelRecord } from "./config.js";

const SIZES = ["context_window_size", "sliding_window_size", "attention_sink_size", "prefill_chunk_size"];
const DEFAULTS = ["temperature", "top_p", "repetition_penalty", "frequency_penalty", "presence_penalty"];

export const LOG_LEVELS: Record<LogLevel, EngineOptions["logLevel"]> = {
  TRACE: "debug",
  DEBUG: "debug",
  INFO: "info",
  WARN: "warning",
  ERROR: "error",
  SILENT: "off",
};

export const unsupported = (what: string, cure: string) =>
  usageError(`plait does not support WebLLM's ${what}. ${cure}`);

/** WebLLM's own ids name MLC's repositories, which plait also runs. */
export function recordOf(id: string, appConfig?: AppConfig): ModelRecord {
  const listed = appConfig?.model_list.find((record) => record.model_id === id);
  const [, name, short] = /^([^/]+-MLC)(-1k|-b\d+)?$/.exec(id) ?? [];
  const overrides = short === "-1k" ? { context_window_size: 1024 } : {};
  return listed ?? { model: name ? `mlc-ai/${name}` : id, model_id: id, overrides };
}

export function optionsOf(record: ModelRecord, given?: ChatOptions): { options: EngineOptions; system?: string } {
  if ("integrity" in record) throw unsupported("integrity", "Name a commit, as org/name@COMMIT, and leave it out.");
  const { conv_config: conversation, ...chat } = { ...record.overrides, ...given };
  const { system_message: system, ...template } = conversation ?? {};
  delete chat.max_history_size; // It sizes a buffer that plait does not have.
  const [other] = [
    ...Object.keys(chat).filter((name) => !SIZES.includes(name) && !DEFAULTS.includes(name)),
    ...Object.keys(template).map((name) => `conv_config.${name}`),
  ];
  if (other) throw unsupported(other, "Leave it out. For another template, set engineOptions.chat_template.");
  // WebLLM turns a size off with -1.
  const entries = Object.entries(chat).filter(([name, value]) => value !== -1 || !SIZES.includes(name));
  return { options: Object.fromEntries(entries) as EngineOptions, system };
}
