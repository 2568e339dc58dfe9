// Where downloads are kept: a folder for each model, with flat files.
import { PlaitError } from "../../core/error.js";
import { clauseOf } from "../errors.js";

/** As OPFS's FileSystemSyncAccessHandle. */
export interface Handle {
  getSize(): number;
  read(target: Uint8Array, options: { at: number }): number;
  write(bytes: Uint8Array, options: { at: number }): number;
  flush(): void;
  close(): void;
}

export interface Store {
  folders(): Promise<string[]>;
  /** A missing folder has no files. */
  sizes(folder: string): Promise<Map<string, number>>;
  readText(folder: string, name: string): Promise<string>;
  /** In a browser these two need a worker. They make the file and its folder. */
  writeText(folder: string, name: string, text: string): Promise<void>;
  open(folder: string, name: string): Promise<Handle>;
  /** With no name it removes the folder. What is missing is no error. */
  remove(folder: string, name?: string): Promise<void>;
  freeBytes(): Promise<number>;
  withLock<Result>(folder: string, action: () => Promise<Result>, onWait?: () => void): Promise<Result>;
}

export const FULL = "store_full";

export function fullError(detail: string): PlaitError {
  const message = `${detail} Delete a stored model, free some disk space, or choose a smaller model.`;
  return new PlaitError({ kind: "storage", status: 507, code: FULL, message });
}

const noRoom = () => fullError("The store for models is full.");

export function storageError(cause: unknown): PlaitError {
  if (cause instanceof PlaitError) return cause;
  const { name, code } = Object(cause) as { name?: string; code?: unknown };
  if (name === "QuotaExceededError" || code === "ENOSPC" || code === "EDQUOT") return noRoom();
  const message = `The store for models has failed: ${clauseOf(cause)}.`;
  return new PlaitError({ kind: "storage", message }, { cause });
}

export function writeAll(handle: Handle, bytes: Uint8Array, at: number): void {
  for (let done = 0, count; done < bytes.length; done += count) {
    count = handle.write(bytes.subarray(done), { at: at + done });
    // Some browsers report a full store only through the count.
    if (!(count > 0 && count <= bytes.length - done)) throw noRoom();
  }
}

/** A name that any file system takes. */
export async function idOf(...parts: unknown[]): Promise<string> {
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(parts)));
  return Array.from(new Uint8Array(hash, 0, 16), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const isId = (name: string) => /^[\da-f]{32}$/.test(name);
