// Lists a repository on Hugging Face, or on a mirror, at one commit.
import type { Core } from "../../core/core.js";
import { PlaitError } from "../../core/error.js";
import type { RemoteFile } from "../store/models.js";
import { idOf } from "../store/store.js";
import type { Http } from "./http.js";
import { downloadError } from "./http.js";
import type { Listing } from "./static_host.js";
import { encodePath, listFolder, listGguf, parseJson } from "./static_host.js";

const MAX_PAGES = 100;

export interface HubName {
  name: string;
  repository: string;
  revision: string;
}

interface TreeEntry {
  type: string;
  path: string;
  size: number;
  oid?: string;
}

const rootOf = (http: Http, repository: string, revision: string) =>
  `${http.endpoint}/${repository}/resolve/${encodeURIComponent(revision)}/`;

async function listTree(http: Http, { repository, revision }: HubName): Promise<RemoteFile[]> {
  const api = `${http.endpoint}/api/models/${repository}`;
  const about = `${api}/revision/${encodeURIComponent(revision)}`;
  const commit: string = parseJson((await http.whole(about)).bytes, about)?.sha ?? revision;
  const files = [];
  let query: string | undefined = "?recursive=true&expand=false";
  for (let page = 0; query; ++page) {
    const url: string = `${api}/tree/${encodeURIComponent(commit)}${query}`;
    const { bytes, headers } = await http.whole(url);
    const entries: TreeEntry[] = parseJson(bytes, url);
    if (!Array.isArray(entries) || page === MAX_PAGES) throw downloadError(`${api} gives no usable list of files.`);
    for (const { path, size, oid } of entries.filter(({ type }) => type === "file")) {
      const id = await idOf(path, size, commit, oid);
      files.push({ path, url: rootOf(http, repository, commit) + encodePath(path), size, id, validator: "" });
    }
    // A mirror's link may lead to the hub itself, so only its query is used.
    query = /<[^>?]*(\?[^>]*)>; *rel="next"/.exec(headers.get("link") ?? "")?.[1];
  }
  return files;
}

// Some mirrors have only the files.
function listWithoutApi(http: Http, { name, repository, revision }: HubName): Promise<Listing> {
  const root = rootOf(http, repository, revision);
  const choice = /:(.*)/.exec(name)?.[1];
  if (!choice) return listFolder(http, new URL(root));
  if (/\.gguf$/i.test(choice)) return listGguf(http, new URL(root + encodePath(choice)));
  const cure = `Check the name, or give ${repository}:FILE.gguf.`;
  throw downloadError(`${http.endpoint} lists no files of ${repository}. ${cure}`, 404);
}

export async function listHub(core: Core, http: Http, text: string, name: HubName): Promise<Listing> {
  let files;
  try {
    files = await listTree(http, name);
  } catch (error) {
    if (!(error instanceof PlaitError && error.status === 404)) throw error;
    return listWithoutApi(http, name);
  }
  const paths = files.map(({ path }) => path);
  return { files, gguf: await core.chooseGguf(text, paths, http.endpoint) };
}

/** The hub answers alike for a repository that is missing, private or gated. */
export function explainRefusal(error: unknown, { repository }: HubName): unknown {
  if (!(error instanceof PlaitError && error.kind === "download" && [401, 403].includes(error.status))) return error;
  const cure = "Check the name. If it is private or gated, accept its terms and give a token that can read it.";
  return downloadError(`The hub has no ${repository} that you may read. ${cure}`, error.status);
}
