export const isNode: boolean;
export function nodeModule<Module>(name: string): Promise<Module>;
export function hasRelaxedSimd(): boolean;
export function defaultWasm(isRelaxed: boolean): URL;
export function compile(wasm: URL | string | BufferSource): Promise<WebAssembly.Module>;
