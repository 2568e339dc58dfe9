// Transfers that resume when they are cut, with or without the server's support for ranges.
import { PlaitError } from "../../core/error.js";
import { isNode } from "../../core/host.js";
import { clauseOf, formatBytes } from "../errors.js";

const TRIES = 5; // In a row, with no new byte.
const FIRST_WAIT_MS = 250;
const MAX_WAIT_MS = 60_000;
const STALL_MS = 60_000;
const MAX_TEXT_BYTES = 128 * 2 ** 20;

export const CHANGED = "changed";

export interface Reply {
  headers: Headers;
  /** The whole file's, if the server tells. */
  size: number | null;
  /** A reply from another origin may hide that it is compressed. */
  isSizeSure: boolean;
  validator: string;
}

interface Reader {
  /** If it is set, a range is always asked for, which also turns compression off. */
  offset?: number;
  /** A transfer that ends before this is taken up again. */
  size?: number;
  /** Either may give false, to stop. */
  begin(reply: Reply): boolean;
  take(bytes: Uint8Array, at: number): boolean;
}

class Cut extends Error {
  constructor(message: string, readonly waitMs = 0) {
    super(message);
  }
}

export const downloadError = (message: string, status = 502, code?: string) =>
  new PlaitError({ kind: "download", status, code, message });

// The query may hold a signature.
export const shown = (url: string) => url.replace(/[?#].*/, "");

export const changedError = (url: string) =>
  downloadError(`${shown(url)} changed during the download, or has another size than its server said.`, 502, CHANGED);

/** Stores such as S3 say 403 for a file that they lack. */
export const isAbsence = (error: unknown) => error instanceof PlaitError && [403, 404, 410].includes(error.status);

function replyOf({ headers, status, type }: Response, offset: number): Reply {
  const total = /\/(\d+)$/.exec(headers.get("content-range") ?? "")?.[1];
  const length = headers.has("content-encoding") ? null : headers.get("content-length");
  return {
    headers,
    size: total ? Number(total) : length === null ? null : Number(length) + (status === 206 ? offset : 0),
    isSizeSure: isNode || status === 206 || type !== "cors",
    // The servers behind one name agree on dates more often than on tags.
    validator: headers.get("last-modified") ?? headers.get("etag")?.replace(/^W\//, "") ?? "",
  };
}

function checkStatus({ status, ok, headers }: Response, url: string): void {
  if (status === 416) throw changedError(url);
  const answered = `the server answered with status ${status}`;
  const isBusy = [408, 429].includes(status) || status >= 500;
  if (isBusy) throw new Cut(answered, 1000 * Number(headers.get("retry-after")) || 0);
  if (!ok) throw downloadError(`Cannot download ${shown(url)}: ${answered}.`, status);
  // The host of a single-page app gives its page for any path.
  if (headers.get("content-type")?.startsWith("text/html")) {
    throw downloadError(`Cannot download ${shown(url)}: the server gave a web page in its place.`, 404);
  }
}

export class Http {
  constructor(readonly endpoint: string, private readonly token?: string) {}

  async transfer(url: string, reader: Reader): Promise<void> {
    const position = { at: reader.offset ?? 0 };
    for (let failures = 1; ; ++failures) {
      const before = position.at;
      try {
        return await this.attempt(url, reader, position);
      } catch (error) {
        if (!(error instanceof Cut)) throw error;
        if (position.at > before) failures = 0;
        if (failures === TRIES) {
          const cure = isNode ? "" : ", and that the server allows this origin (CORS)";
          throw downloadError(`Cannot download ${shown(url)}: ${error.message}. Check the connection${cure}.`);
        }
        const waitMs = Math.min(Math.max(error.waitMs, FIRST_WAIT_MS * (2 ** failures - 1)), MAX_WAIT_MS);
        await new Promise((resolve) => setTimeout(resolve, waitMs));
      }
    }
  }

  /** For files that are not weights. */
  async whole(url: string): Promise<Reply & { bytes: Uint8Array }> {
    const parts: Uint8Array[] = [];
    let first: Reply | undefined;
    await this.transfer(url, {
      begin(reply) {
        first ??= reply;
        if (reply.headers.get("last-modified") !== first.headers.get("last-modified")) throw changedError(url);
        return true;
      },
      take(bytes, at) {
        if (at > MAX_TEXT_BYTES) throw downloadError(`${shown(url)} is larger than ${formatBytes(MAX_TEXT_BYTES)}.`);
        parts.push(bytes);
        return true;
      },
    });
    return { ...(first as Reply), bytes: new Uint8Array(await new Blob(parts).arrayBuffer()) };
  }

  private async attempt(url: string, reader: Reader, position: { at: number }): Promise<void> {
    const controller = new AbortController();
    async function arrival<Value>(promise: Promise<Value>): Promise<Value> {
      const timer = setTimeout(() => controller.abort(), STALL_MS);
      try {
        return await promise;
      } catch (error) {
        throw new Cut(controller.signal.aborted ? `nothing arrived for ${STALL_MS / 1000} seconds` : clauseOf(error));
      } finally {
        clearTimeout(timer);
      }
    }

    const headers: Record<string, string> = {};
    if (reader.offset !== undefined || position.at > 0) headers.Range = `bytes=${position.at}-`;
    // fetch() drops it on a redirect to another origin.
    if (this.token && url.startsWith(`${this.endpoint}/`)) headers.Authorization = `Bearer ${this.token}`;
    try {
      // The HTTP cache would keep a second copy.
      const response = await arrival(fetch(url, { headers, cache: "no-store", signal: controller.signal }));
      checkStatus(response, url);
      if (!reader.begin(replyOf(response, position.at))) return;
      const body = response.body?.getReader();
      const start = /^bytes (\d+)/.exec(response.headers.get("content-range") ?? "")?.[1] ?? position.at;
      let sent = response.status === 206 ? Number(start) : 0;
      if (sent > position.at) throw new Cut("the server gave another range");
      for (let piece; body && (piece = (await arrival(body.read())).value); sent += piece.length) {
        const fresh = piece.subarray(position.at - sent); // A server with no ranges starts again.
        if (fresh.length === 0) continue;
        if (!reader.take(fresh, position.at)) return;
        position.at += fresh.length;
      }
      if (position.at < (reader.size ?? 0)) throw new Cut(`it ended after ${position.at} of ${reader.size} bytes`);
    } finally {
      controller.abort();
    }
  }
}
