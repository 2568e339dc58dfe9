// The models in the store. Each folder has a manifest, which lists the files that the server had.
import { isNode } from "../../core/host.js";
import type { StoreOptions } from "../options.js";
import { textOf } from "../place.js";
import { openFolder } from "./folder.js";
import { openOpfs } from "./opfs.js";
import type { Store } from "./store.js";
import { isId, storageError } from "./store.js";

const MANIFEST = "manifest.json";

export interface RemoteFile {
  path: string;
  url: string;
  size: number;
  /** Its name in the store, which changes with its content. */
  id: string;
  /** Each reply must have this Last-Modified or ETag, unless it is empty. */
  validator: string;
}

export interface Manifest {
  /** The first is the model's own. The rest are other spellings that have been used. */
  names: string[];
  /** The GGUF file's path, or null if the model is the folder. */
  gguf: string | null;
  files: RemoteFile[];
  /** The paths that a load needs. It is null until all of them have arrived. */
  needed: string[] | null;
}

export interface StoredModel {
  /** createEngine() and deleteModel() take it. */
  name: string;
  bytes: number;
  /** If not, the next load goes on with the download. */
  isComplete: boolean;
}

export const openStore = ({ cacheDir }: StoreOptions) => (isNode ? openFolder(cacheDir) : openOpfs());

/** A damaged manifest counts as none, so the server is asked again. */
export async function readManifest(store: Store, folder: string): Promise<Manifest | null> {
  const manifest = await store.readText(folder, MANIFEST).then(JSON.parse).catch(() => null);
  return Array.isArray(manifest?.names) && Array.isArray(manifest.files) ? manifest : null;
}

export const writeManifest = (store: Store, folder: string, manifest: Manifest) =>
  store.writeText(folder, MANIFEST, JSON.stringify(manifest));

async function withModels<Result>(
  options: StoreOptions,
  action: (models: [string, Manifest][], store: Store) => Promise<Result>,
): Promise<Result> {
  try {
    const store = await openStore(options);
    const models: [string, Manifest][] = [];
    for (const folder of (await store.folders()).filter(isId)) {
      const manifest = await readManifest(store, folder);
      if (manifest) models.push([folder, manifest]);
    }
    return await action(models, store);
  } catch (error) {
    throw storageError(error);
  }
}

async function describe(store: Store, folder: string, { names, files, needed }: Manifest): Promise<StoredModel> {
  const sizes = await store.sizes(folder);
  const lacks = ({ path, id, size }: RemoteFile) => needed?.includes(path) && (sizes.get(id) ?? 0) !== size;
  const bytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
  return { name: names[0], bytes, isComplete: needed !== null && !files.some(lacks) };
}

export function listModels(options: StoreOptions = {}): Promise<StoredModel[]> {
  return withModels(options, async (models, store) => {
    const described = await Promise.all(models.map((model) => describe(store, ...model)));
    return described.sort((a, b) => a.name.localeCompare(b.name));
  });
}

/** Whether it loads with no network. */
export async function hasModel(model: string | URL, options: StoreOptions = {}): Promise<boolean> {
  const name = await textOf(model);
  return withModels(options, async (models, store) => {
    const found = models.find(([, { names }]) => names.includes(name));
    return found !== undefined && (await describe(store, ...found)).isComplete;
  });
}

/** Gives false if it was not stored. It waits for a tab that is loading it, and loaded engines go on. */
export async function deleteModel(model: string | URL, options: StoreOptions = {}): Promise<boolean> {
  const name = await textOf(model);
  return withModels(options, async (models, store) => {
    const found = models.filter(([, { names }]) => names.includes(name));
    for (const [folder] of found) await store.withLock(folder, () => store.remove(folder));
    return found.length > 0;
  });
}
