// The store in a browser: the origin private file system (OPFS), with Web Locks between tabs.
import { PlaitError } from "../../core/error.js";
import { clauseOf } from "../errors.js";
import type { Handle, Store } from "./store.js";
import { writeAll } from "./store.js";

type Entry = FileSystemFileHandle | FileSystemDirectoryHandle;
type SyncHandle = Handle & { truncate(size: number): void };

export const entriesOf = (folder: FileSystemDirectoryHandle) => folder as unknown as AsyncIterable<[string, Entry]>;

function unlessMissing(error: Error): undefined {
  if (error.name !== "NotFoundError") throw error;
  return undefined;
}

// The handles of a worker that was ended can outlast its lock for a moment.
async function onceUnlocked<Result>(action: () => Promise<Result>): Promise<Result> {
  for (let tries = 1; ; ++tries) {
    try {
      return await action();
    } catch (error) {
      if ((error as Error).name !== "NoModificationAllowedError" || tries === 50) throw error;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }
}

async function openRoot(): Promise<FileSystemDirectoryHandle> {
  try {
    return await (await navigator.storage.getDirectory()).getDirectoryHandle("plait-models", { create: true });
  } catch (cause) {
    if ((cause as Error).name === "QuotaExceededError") throw cause;
    const why = globalThis.isSecureContext
      ? `The browser gives this page no storage, as in some private windows (${clauseOf(cause)}). Use another window`
      : "Browsers give storage only to pages from HTTPS or localhost. Serve the page from there";
    const message = `The model cannot be stored. ${why}, or load the model from a local file.`;
    throw new PlaitError({ kind: "storage", code: "no_store", message }, { cause });
  }
}

export async function openOpfs(): Promise<Store> {
  const root = await openRoot();
  const fileOf = async (folder: string, name: string, create: boolean) =>
    (await root.getDirectoryHandle(folder, { create })).getFileHandle(name, { create });

  async function open(folder: string, name: string): Promise<SyncHandle> {
    const file = (await fileOf(folder, name, true)) as unknown as { createSyncAccessHandle(): Promise<SyncHandle> };
    return onceUnlocked(() => file.createSyncAccessHandle());
  }

  return {
    open,
    async folders() {
      const names = [];
      for await (const [name] of entriesOf(root)) names.push(name);
      return names;
    },
    async sizes(folder) {
      const sizes = new Map<string, number>();
      const opened = await root.getDirectoryHandle(folder).catch(unlessMissing);
      for await (const [name, entry] of opened ? entriesOf(opened) : []) {
        // Another tab may hold the file, or have just removed it.
        if (entry.kind === "file") sizes.set(name, await entry.getFile().then(({ size }) => size, () => 0));
      }
      return sizes;
    },
    readText: async (folder, name) => (await (await fileOf(folder, name, false)).getFile()).text(),
    async writeText(folder, name, text) {
      const handle = await open(folder, name);
      try {
        const bytes = new TextEncoder().encode(text);
        writeAll(handle, bytes, 0);
        handle.truncate(bytes.length);
        handle.flush();
      } finally {
        handle.close();
      }
    },
    async remove(folder, name) {
      const remove = async () =>
        (name ? await root.getDirectoryHandle(folder) : root).removeEntry(name ?? folder, { recursive: true });
      await onceUnlocked(remove).catch(unlessMissing);
    },
    async freeBytes() {
      const { quota = Infinity, usage = 0 } = (await navigator.storage.estimate?.()) ?? {};
      return quota - usage;
    },
    withLock(folder, action, onWait) {
      const name = `plait-models/${folder}`;
      return navigator.locks.request(name, { ifAvailable: true }, (lock) => {
        if (lock) return action();
        onWait?.();
        return navigator.locks.request(name, action);
      });
    },
  };
}
