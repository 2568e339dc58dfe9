// Lists a model on a host that has no listing, by asking for each file that it may have.
import type { RemoteFile } from "../store/models.js";
import { idOf } from "../store/store.js";
import type { Http } from "./http.js";
import { downloadError, isAbsence, shown } from "./http.js";

export interface Listing {
  gguf: string | null;
  files: RemoteFile[];
  /** The files that had to be read whole, by their paths. */
  contents?: Map<string, Uint8Array>;
}

const CONFIGS = ["config.json", "plait.json", "mlc-chat-config.json"];
const SETTINGS = `generation_config.json hf_quant_config.json tokenizer_config.json special_tokens_map.json
  added_tokens.json chat_template.jinja chat_template.json additional_chat_templates/tool_use.jinja
  processor_config.json modules.json sentence_bert_config.json config_sentence_transformers.json
  1_Pooling/config.json`.split(/\s+/);
// Of each of these lists, the engine reads only the first file that exists.
const WEIGHTS = `model.safetensors plait.safetensors model.safetensors.index.json ndarray-cache.json
  tensor-cache.json pytorch_model.bin pytorch_model.bin.index.json`.split(/\s+/);
const OTHER_TOKENIZERS = `tokenizer.gguf tokenizer.model sentencepiece.bpe.model vocab.json merges.txt
  vocab.txt tiktoken.model qwen.tiktoken rwkv_vocab_v20230424.txt tokenizer_model`.split(/\s+/);

export const encodePath = (path: string) => path.split("/").map(encodeURIComponent).join("/");

export function parseJson(bytes: Uint8Array, url: string) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw downloadError(`${shown(url)} is not valid JSON.`);
  }
}

class Folder {
  readonly files = new Map<string, RemoteFile>();
  readonly contents = new Map<string, Uint8Array>();

  constructor(private readonly http: Http, private readonly base: URL) {}

  async require(path: string, url = this.urlOf(path)): Promise<void> {
    let [size, validator] = [0, ""];
    if (/\.(safetensors|gguf|bin)$/i.test(path)) {
      await this.http.transfer(url, {
        offset: 0,
        begin(reply) {
          [size, validator] = [reply.size ?? 0, reply.validator];
          return reply.size === null; // The bytes must then be counted.
        },
        take: (bytes, at) => (size = at + bytes.length) > 0,
      });
    } else {
      const reply = await this.http.whole(url);
      this.contents.set(path, reply.bytes);
      [size, validator] = [reply.bytes.length, reply.validator];
    }
    // With no validator, what an earlier visit left may be of another file.
    const id = await idOf(path, size, validator || crypto.randomUUID());
    this.files.set(path, { path, url, size, id, validator });
  }

  /** Gives whether any exists. */
  async tryAll(paths: string[]): Promise<boolean> {
    const absent = (error: unknown) => (isAbsence(error) ? false : Promise.reject(error));
    const found = await Promise.all(paths.map((path) => this.require(path).then(() => true, absent)));
    return found.includes(true);
  }

  async firstOf(paths: string[]): Promise<string | null> {
    for (const path of paths) if (await this.tryAll([path])) return path;
    return null;
  }

  json(path: string) {
    const bytes = this.contents.get(path);
    return bytes && parseJson(bytes, this.urlOf(path));
  }

  listing(gguf: string | null): Listing {
    return { gguf, files: [...this.files.values()], contents: this.contents };
  }

  private urlOf(path: string): string {
    return new URL(`./${encodePath(path)}${this.base.search}`, this.base).href;
  }
}

export async function listGguf(http: Http, url: URL): Promise<Listing> {
  const folder = new Folder(http, url);
  const name = decodeURIComponent(url.pathname.replace(/.*\//, "").replace(/%(?![\da-f]{2})/gi, "%25"));
  const [, stem, count] = /^(.*)-\d{5}-of-(\d{5})\.gguf$/.exec(name) ?? [];
  const partOf = (number: number) => `${stem}-${String(number).padStart(5, "0")}-of-${count}.gguf`;
  if (!count) await folder.require(name, url.href);
  for (let number = 1; number <= Number(count); ++number) await folder.require(partOf(number));
  return folder.listing(count ? partOf(1) : name);
}

/** The URL's path ends in a slash. */
export async function listFolder(http: Http, url: URL): Promise<Listing> {
  const folder = new Folder(http, url);
  const lacks = (names: string[]) =>
    downloadError(`${shown(url.href)} has none of ${names.join(", ")}. Name a model's folder, or a .gguf file.`, 404);
  if (!(await folder.tryAll(CONFIGS))) throw lacks(CONFIGS);
  const [weights] = await Promise.all([
    folder.firstOf(WEIGHTS),
    folder.tryAll(SETTINGS),
    folder.tryAll(["tokenizer.json"]).then((isFound) => isFound || folder.tryAll(OTHER_TOKENIZERS)),
  ]);
  if (!weights) throw lacks(WEIGHTS);

  const index = folder.json(weights);
  const listOf = (value: unknown): Record<string, unknown>[] => (Array.isArray(value) ? value.map(Object) : []);
  const shards = [...Object.values(index?.weight_map ?? {}), ...listOf(index?.records).map((each) => each.dataPath)];
  for (const shard of new Set(shards)) if (typeof shard === "string") await folder.require(shard);
  for (const { path, type } of listOf(folder.json("modules.json"))) {
    if (!path || folder.files.has(`${path}/config.json`)) continue;
    await folder.tryAll([`${path}/config.json`]);
    if (/Pooling|Normalize/.test(String(type))) continue;
    await folder.firstOf([`${path}/model.safetensors`, `${path}/pytorch_model.bin`]);
  }
  return folder.listing(null);
}

export function listUrl(http: Http, url: URL): Promise<Listing> {
  if (/\.gguf$/i.test(url.pathname)) return listGguf(http, url);
  return listFolder(http, new URL(url.href.replace(/\/*(\?|$)/, "/$1")));
}
