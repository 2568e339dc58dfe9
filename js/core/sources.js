// The kinds of file that can be mounted. Each has a size, and fills an array from an offset.
import { nodeModule } from "./host.js";

export const bytesSource = (bytes) => ({
  size: bytes.length,
  read: (target, offset) => target.set(bytes.subarray(offset, offset + target.length)),
});

export const blobSource = (blob) => ({
  size: blob.size,
  read(target, offset) {
    const part = blob.slice(offset, offset + target.length);
    target.set(new Uint8Array(new FileReaderSync().readAsArrayBuffer(part)));
  },
});

function readAll(target, offset, readSome) {
  for (let done = 0, count; done < target.length; done += count) {
    count = readSome(target.subarray(done), offset + done);
    if (count === 0) throw new Error("it has become shorter");
  }
}

export const handleSource = (handle) => ({
  size: handle.getSize(),
  read: (target, offset) => readAll(target, offset, (rest, at) => handle.read(rest, { at })),
});

// Reads are large, so opening the file for each costs little, and leaves nothing to close.
export async function pathSource(path) {
  const fs = await nodeModule("fs");
  const { size, mtimeMs } = fs.statSync(path);
  const read = (target, offset) => {
    const file = fs.openSync(path);
    try {
      readAll(target, offset, (rest, at) => fs.readSync(file, rest, 0, rest.length, at));
      const now = fs.fstatSync(file);
      if (now.size !== size || now.mtimeMs !== mtimeMs) throw new Error("it has been written to");
    } finally {
      fs.closeSync(file);
    }
  };
  return { size, read };
}

export async function folderSources(folder, depth = 1) {
  const fs = await nodeModule("fs");
  const sources = Object.create(null);
  for (const name of fs.readdirSync(folder).filter((each) => !each.startsWith("."))) {
    const path = `${folder}/${name}`;
    const status = fs.existsSync(path) ? fs.statSync(path) : null; // It may be a broken link.
    if (status?.isFile()) sources[name] = await pathSource(path);
    if (!status?.isDirectory() || depth === 0) continue;
    // Another user's folder, such as lost+found, is no part of the model.
    const unlessForbidden = (error) => (["EACCES", "EPERM"].includes(error.code) ? {} : Promise.reject(error));
    for (const [inner, source] of Object.entries(await folderSources(path, depth - 1).catch(unlessForbidden))) {
      sources[`${name}/${inner}`] = source;
    }
  }
  return sources;
}

// A read throws this for bytes that are not here yet. Once fetch() resolves, they are.
export class MissingRange extends Error {
  constructor(offset, length, fetch) {
    super(`its ${length} bytes from byte ${offset} on have not been downloaded`);
    this.fetch = fetch;
  }
}

export function remoteSource(size, fetchRange) {
  const ranges = [];
  const missing = (offset, length) =>
    new MissingRange(offset, length, async () => {
      const bytes = await fetchRange(offset, length);
      if (bytes.length < length) throw new Error(`only ${bytes.length} of ${length} bytes arrived`);
      ranges.push({ start: offset, bytes });
    });
  const readSome = (rest, at) => {
    const range = ranges.find(({ start, bytes }) => start <= at && at < start + bytes.length);
    if (!range) throw missing(at, rest.length);
    const part = range.bytes.subarray(at - range.start, at - range.start + rest.length);
    rest.set(part);
    return part.length;
  };
  return { size, read: (target, offset) => readAll(target, offset, readSome) };
}
