// Finds a model, plans its memory, downloads what that needs, and loads it.
import type { Core, Plan, Source } from "../../core/core.js";
import { blobSource, bytesSource, folderSources } from "../../core/core.js";
import { PlaitError } from "../../core/error.js";
import { isNode } from "../../core/host.js";
import { formatBytes, usageError } from "../errors.js";
import type { Place } from "../messages.js";
import { fromNode } from "../node.js";
import type { Progress, StoreOptions } from "../options.js";
import type { Manifest } from "../store/models.js";
import { openStore, readManifest, writeManifest } from "../store/models.js";
import type { Store } from "../store/store.js";
import { FULL, idOf, storageError } from "../store/store.js";
import { Download } from "./download.js";
import type { Http } from "./http.js";
import { CHANGED, shown } from "./http.js";
import { explainRefusal, listHub } from "./hub.js";
import type { Listing } from "./static_host.js";
import { listUrl } from "./static_host.js";

const FOLDER = "model";
const REPORT_MS = 100;
const TEXTS = {
  waiting: "Waiting for another tab that has this model",
  planning: "Planning memory",
  downloading: "Downloading",
  loading: "Loading",
};

export interface Loaded {
  name: string;
  plan: Plan;
}

export class Loader {
  private last = { stage: "", time: 0 };

  constructor(
    private readonly core: Core,
    private readonly http: Http,
    private readonly storeOptions: StoreOptions,
    private readonly options: Record<string, unknown>,
    private readonly onProgress: (progress: Progress) => void,
  ) {}

  async load(place: Place): Promise<Loaded> {
    const { core, http } = this;
    if ("files" in place) return { name: place.name, plan: await this.loadBlobs(place.files) };
    const { text } = place;
    if (isNode && /^([/\\]|[a-z]:[/\\])/i.test(text)) return this.loadPath(text);
    const hub = await core.parseName(text, http.endpoint);
    if (hub) {
      const plan = await this.loadRemote([hub.name, text], () => listHub(core, http, text, hub)).catch((error) => {
        throw explainRefusal(error, hub);
      });
      return { name: hub.name, plan };
    }
    if (!/^https?:\/\/[^/]/i.test(text)) {
      const here = isNode ? "an existing path" : 'a path that starts with "./"';
      throw usageError(`${JSON.stringify(text)} is no model. Give "org/name" on the hub, a URL, or ${here}.`);
    }
    const url = new URL(text.replace(/#.*/, ""));
    const name = url.href.replace(/\/+$/, "");
    return { name: shown(name), plan: await this.loadRemote([name, text], () => listUrl(http, url)) };
  }

  private report(stage: Progress["stage"], loaded = 0, total = 0): void {
    const time = performance.now();
    if (stage === this.last.stage && loaded < total && time < this.last.time + REPORT_MS) return;
    this.last = { stage, time };
    const count = total ? `: ${formatBytes(loaded)} of ${formatBytes(total)}` : "";
    this.onProgress({ stage, loaded, total, text: TEXTS[stage] + count });
  }

  private optionsFor(gguf: string | null) {
    return { ...this.options, model: gguf === null ? FOLDER : `${FOLDER}/${gguf}` };
  }

  private async loadSources(sources: Record<string, Source>, gguf: string | null): Promise<Plan> {
    await this.core.mount(FOLDER, sources);
    const plan = await this.core.load(this.optionsFor(gguf), (done, total) => this.report("loading", done, total));
    await this.core.unmount(FOLDER);
    return plan;
  }

  private async loadBlobs(files: Record<string, Blob>): Promise<Plan> {
    const sources: Record<string, Source> = Object.create(null);
    for (const [path, blob] of Object.entries(files)) {
      sources[path] = isNode ? bytesSource(new Uint8Array(await blob.arrayBuffer())) : blobSource(blob);
    }
    const paths = Object.keys(sources);
    if (paths.length === 1) return this.loadSources(sources, paths[0]);
    // The engine's own cure is for a repository.
    const gguf = await this.core.chooseGguf("local/files", paths).catch(() => {
      throw usageError("These files hold several GGUF models. Give only one, with all its parts if it is split.");
    });
    return this.loadSources(sources, gguf);
  }

  private async loadPath(text: string): Promise<Loaded> {
    const [fs, path] = await Promise.all([fromNode("fs"), fromNode("path")]);
    const status = fs.statSync(text, { throwIfNoEntry: false });
    if (!status) throw new PlaitError({ kind: "file", status: 404, message: `There is no file or folder ${text}.` });
    const name = path.basename(text);
    const sources = await (status.isFile() ? folderSources(path.dirname(text), 0) : folderSources(text));
    return { name, plan: await this.loadSources(sources, status.isFile() ? name : null) };
  }

  private async loadRemote(names: string[], list: () => Promise<Listing>): Promise<Plan> {
    try {
      const store = await openStore(this.storeOptions);
      const folder = await idOf(names[0]);
      const underLock = async () => {
        this.report("planning");
        const kept = await readManifest(store, folder);
        const allNames = [...new Set([...names, ...(kept?.names ?? [])])];
        const attempt = (listing: Listing) => this.loadListed(store, folder, allNames, listing, kept);
        try {
          return await attempt(kept?.needed ? kept : await list());
        } catch (error) {
          if (!(error instanceof PlaitError && error.code === CHANGED)) throw error;
          await store.remove(folder);
          return attempt(await list());
        }
      };
      return await store.withLock(folder, underLock, () => this.report("waiting"));
    } catch (error) {
      throw storageError(error); // The engine and the network throw only PlaitErrors.
    }
  }

  private async loadListed(store: Store, folder: string, names: string[], listing: Listing, kept: Manifest | null) {
    const { gguf, files } = listing;
    const download = new Download(store, folder, this.http, listing);
    const isStored = listing === kept;
    let hasBegun = false;
    try {
      if (!isStored) await writeManifest(store, folder, { names, gguf, files, needed: null });
      await download.open();
      await this.core.mount(FOLDER, download.sources());
      const needed = (await this.core.plan(this.optionsFor(gguf))).files.map((path) => path.slice(FOLDER.length + 1));
      await download.complete(needed, (loaded, total) => {
        hasBegun = true;
        this.report("downloading", loaded, total);
      });
      const manifest = { names, gguf, files, needed };
      if (!isStored || JSON.stringify(manifest) !== JSON.stringify(kept)) await writeManifest(store, folder, manifest);
      return await this.loadSources(download.sources(), gguf);
    } catch (cause) {
      const error = storageError(cause);
      download.close();
      // The headers of a model that was refused are of no use, and a full store would fail the page too.
      if (!isStored && (hasBegun ? error.code === FULL : kept === null)) await store.remove(folder);
      throw error;
    } finally {
      download.close();
    }
  }
}
