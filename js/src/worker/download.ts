// One model's files, on their way into the store. Each stored file is a prefix of the server's, so
// the headers that the plan reads are the start of the download.
import type { Source } from "../../core/core.js";
import { handleSource, remoteSource } from "../../core/core.js";
import { formatBytes } from "../errors.js";
import type { RemoteFile } from "../store/models.js";
import type { Handle, Store } from "../store/store.js";
import { fullError, isId, writeAll } from "../store/store.js";
import type { Http } from "./http.js";
import { changedError } from "./http.js";
import type { Listing } from "./static_host.js";

const MIN_READ_BYTES = 2 ** 18;
const MAX_GAP_BYTES = 2 ** 24; // A range further past the prefix is fetched alone.

export class Download {
  private readonly handles = new Map<string, Handle>();

  constructor(
    private readonly store: Store,
    private readonly folder: string,
    private readonly http: Http,
    private readonly listing: Listing,
  ) {}

  /** Opens what earlier visits left, and removes what the server no longer has. */
  async open(): Promise<void> {
    const files = new Map(this.listing.files.map((file) => [file.id, file]));
    for (const [id, size] of await this.store.sizes(this.folder)) {
      const file = files.get(id);
      if (file && size <= file.size) await this.handleOf(file);
      else if (isId(id)) await this.store.remove(this.folder, id);
    }
  }

  close(): void {
    for (const handle of this.handles.values()) handle.close();
    this.handles.clear();
  }

  sources(): Record<string, Source> {
    const sourceOf = (file: RemoteFile) => {
      const handle = this.handles.get(file.id);
      if (handle?.getSize() === file.size) return handleSource(handle);
      return remoteSource(file.size, (offset, length) => this.range(file, offset, length));
    };
    return Object.fromEntries(this.listing.files.map((file) => [file.path, sourceOf(file)]));
  }

  async complete(paths: string[], onProgress: (loaded: number, total: number) => void): Promise<void> {
    const files = this.listing.files.filter(({ path }) => paths.includes(path));
    const storedOf = (file: RemoteFile) => this.handles.get(file.id)?.getSize() ?? 0;
    const total = files.reduce((sum, { size }) => sum + size, 0);
    let loaded = files.reduce((sum, file) => sum + storedOf(file), 0);
    if (loaded < total) {
      const free = await this.store.freeBytes();
      if (total - loaded > free) {
        const [needed, left] = [total - loaded, Math.max(free, 0)].map(formatBytes);
        throw fullError(`The model needs ${needed} more in the store, which has ${left} free.`);
      }
      onProgress(loaded, total);
    }
    for (const file of files) {
      await this.extend(file, file.size, (count) => onProgress(Math.min((loaded += count), total), total));
      this.handles.get(file.id)?.flush();
    }
  }

  private async handleOf({ id }: RemoteFile): Promise<Handle> {
    const handle = this.handles.get(id) ?? (await this.store.open(this.folder, id));
    this.handles.set(id, handle);
    return handle;
  }

  private async range(file: RemoteFile, offset: number, length: number): Promise<Uint8Array> {
    const handle = await this.handleOf(file);
    const isNear = offset <= handle.getSize() + MAX_GAP_BYTES;
    // Each missing range makes the plan start again, so the ranges grow.
    const wanted = Math.max(length, MIN_READ_BYTES, isNear ? Math.min(offset, MAX_GAP_BYTES) : 0);
    const bytes = new Uint8Array(Math.min(wanted, file.size - offset));
    if (isNear) {
      await this.extend(file, offset + bytes.length);
      handleSource(handle).read(bytes, offset);
    } else {
      await this.fetch(file, offset, offset + bytes.length, (piece, at) =>
        bytes.set(piece.subarray(0, offset + bytes.length - at), at - offset),
      );
    }
    return bytes;
  }

  private async extend(file: RemoteFile, end: number, onBytes?: (count: number) => void): Promise<void> {
    const handle = await this.handleOf(file);
    const stored = handle.getSize();
    if (stored >= end) return;
    const write = (bytes: Uint8Array, at: number) => {
      writeAll(handle, bytes, at);
      onBytes?.(bytes.length);
    };
    const content = this.listing.contents?.get(file.path);
    if (content) write(content.subarray(stored), stored);
    else await this.fetch(file, stored, end, write);
  }

  /** It may go past `end`, and reads the last piece to its end to see that no more follows. */
  private fetch(file: RemoteFile, offset: number, end: number, take: (bytes: Uint8Array, at: number) => void) {
    return this.http.transfer(file.url, {
      offset,
      size: end,
      begin({ size, isSizeSure, validator }) {
        const hasOtherSize = isSizeSure && size !== null && size !== file.size;
        if (hasOtherSize || (file.validator && validator !== file.validator)) throw changedError(file.url);
        return true;
      },
      take(bytes, at) {
        if (at + bytes.length > file.size) throw changedError(file.url);
        take(bytes, at);
        return end === file.size || at + bytes.length < end;
      },
    });
  }
}
