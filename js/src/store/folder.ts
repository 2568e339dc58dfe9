// The store in Node. It needs no lock: a file's name stands for its content, and a file only grows,
// so processes that download it together write the same bytes to the same places.
import { environment, fromNode } from "../node.js";
import type { Store } from "./store.js";

async function defaultFolder(): Promise<string> {
  const own = environment("PLAIT_CACHE");
  if (own && own !== "off") return `${own}/npm`;
  return `${environment("XDG_CACHE_HOME") ?? `${(await fromNode("os")).homedir()}/.cache`}/plait/npm`;
}

export async function openFolder(given?: string): Promise<Store> {
  const fs = await fromNode("fs");
  const root = given ?? (await defaultFolder());
  const namesIn = (path: string) => (fs.existsSync(path) ? fs.readdirSync(path) : []);

  function pathToWrite(folder: string, name: string): string {
    fs.mkdirSync(`${root}/${folder}`, { recursive: true });
    return `${root}/${folder}/${name}`;
  }

  return {
    folders: async () => namesIn(root),
    async sizes(folder) {
      const sizeOf = (name: string) => fs.statSync(`${root}/${folder}/${name}`, { throwIfNoEntry: false })?.size ?? 0;
      return new Map(namesIn(`${root}/${folder}`).map((name) => [name, sizeOf(name)]));
    },
    readText: async (folder, name) => fs.readFileSync(`${root}/${folder}/${name}`, "utf8"),
    async writeText(folder, name, text) {
      const draft = pathToWrite(folder, `${name}.${crypto.randomUUID()}`);
      fs.writeFileSync(draft, text);
      fs.renameSync(draft, pathToWrite(folder, name));
    },
    async open(folder, name) {
      const file = fs.openSync(pathToWrite(folder, name), fs.constants.O_RDWR | fs.constants.O_CREAT);
      return {
        getSize: () => fs.fstatSync(file).size,
        read: (target, { at }) => fs.readSync(file, target, 0, target.length, at),
        write: (bytes, { at }) => fs.writeSync(file, bytes, 0, bytes.length, at),
        flush: () => fs.fsyncSync(file),
        close: () => fs.closeSync(file),
      };
    },
    remove: async (folder, name = "") => fs.rmSync(`${root}/${folder}/${name}`, { recursive: true, force: true }),
    async freeBytes() {
      const { bavail, bsize } = fs.statfsSync(root);
      return bavail * bsize;
    },
    withLock: (_, action) => action(),
  };
}
