// What the page's thread and the worker say to each other. Each call gives any number of values.
import type { PlaitError } from "../core/error.js";
import type { Core } from "../core/core.js";
import type { EngineInfo, EngineLogLevel, EngineOptions, Progress } from "./options.js";

/** The text is a hub name, an absolute URL or a path. */
export type Place = { text: string } | { name: string; files: Record<string, Blob> };

export type Settings = Omit<EngineOptions, "onProgress" | "signal" | "onLog" | "workerUrl">;

export interface Load {
  method: "load";
  place: Place;
  settings: Settings;
  code: WebAssembly.Module;
  scriptUrl: string;
}
export type LoadNews = { progress: Progress } | { info: EngineInfo };

export type Route = Parameters<Core["request"]>[0];
export type Query = Parameters<Core["query"]>[0];

/** A request's first value is null, and says that it was accepted. */
export type Call =
  | Load
  | { method: "request"; path: Route; body: string }
  | { method: "query"; path: Query; body: string };

/** With no call, it cancels the one that has that id. */
export type ToWorker = { id: number; call?: Call };

export type FromWorker =
  | { id: number; value: unknown }
  | { id: number; error: ConstructorParameters<typeof PlaitError>[0] | null }
  | { log: [EngineLogLevel, string] };
