// Shows sources to the engine as files, in Emscripten's file system. Reads on other threads come
// here too, since Emscripten passes them to the main one.
import { PlaitError } from "./error.js";

const ROOT = "/models"; // It is the working folder, so the engine's messages leave it out.
const EIO = 29; // As WASI numbers it.

function partsOf(path) {
  const parts = path.split("/");
  if (parts.every((part) => !["", ".", ".."].includes(part) && !part.includes("\0"))) return parts;
  const message = `${JSON.stringify(path)} is not a plain relative path, so it cannot be mounted.`;
  throw new PlaitError({ kind: "usage", status: 400, message });
}

export class Mounts {
  opened = new Set(); // The paths that the engine has opened.
  fault = null; // The first read that failed, as {path, cause}. The engine sees only an EIO.
  #fs;
  #memory;

  constructor(fs, memory) {
    this.#fs = fs;
    this.#memory = memory;
    fs.mkdir(ROOT);
    fs.chdir(ROOT);
  }

  mount(folder, sources) {
    const files = Object.entries(sources).map(([name, source]) => [
      partsOf(`${folder}/${name}`),
      source,
    ]);
    this.unmount(folder);
    for (const [parts, source] of files) {
      this.#fs.mkdirTree([ROOT, ...parts.slice(0, -1)].join("/"));
      this.#add(parts.join("/"), source);
    }
  }

  unmount(folder) {
    const path = partsOf(folder).join("/");
    const { exists, object } = this.#fs.analyzePath(path);
    if (!exists) return;
    if (!this.#fs.isDir(object.mode)) return void this.#fs.unlink(path);
    for (const name of this.#fs.readdir(path)) {
      if (name !== "." && name !== "..") this.unmount(`${path}/${name}`);
    }
    this.#fs.rmdir(path);
  }

  #add(path, source) {
    const node = this.#fs.create(path, 0o444);
    node.usedBytes = source.size;
    node.stream_ops = {
      llseek: node.stream_ops.llseek,
      open: () => this.opened.add(path),
      read: (stream, heap, address, wanted, offset) => {
        const length = Math.max(Math.min(wanted, source.size - offset), 0);
        try {
          if (length > 0) source.read(new Uint8Array(this.#memory.buffer, address, length), offset);
        } catch (cause) {
          this.fault ??= { path, cause };
          throw new this.#fs.ErrnoError(EIO);
        }
        return length;
      },
    };
  }
}
