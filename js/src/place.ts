// Turns each way to give a model into one that can be sent to the worker.
import { isNode } from "../core/host.js";
import { usageError } from "./errors.js";
import type { Place } from "./messages.js";
import { fromNode } from "./node.js";
import type { Model } from "./options.js";
import { entriesOf } from "./store/opfs.js";

// "models/a.gguf" and "models/a/" would otherwise pass for names on the hub.
const RELATIVE = /^\.{0,2}\/|^(?!huggingface\.co\/|hf\.co\/)[^:]*(\.gguf|\/)$/i;

export async function textOf(model: string | URL): Promise<string> {
  const text = String(model).trim();
  if (!isNode) return RELATIVE.test(text) ? new URL(text, globalThis.document?.baseURI ?? location.href).href : text;
  if (text.startsWith("file:")) return (await fromNode("url")).fileURLToPath(text);
  const isPath = text !== "" && (RELATIVE.test(text) || (await fromNode("fs")).existsSync(text));
  return isPath ? (await fromNode("path")).resolve(text) : text;
}

async function filesIn(folder: FileSystemDirectoryHandle, depth: number): Promise<[string, Blob][]> {
  const files: [string, Blob][] = [];
  for await (const [name, entry] of entriesOf(folder)) {
    if (name.startsWith(".")) continue;
    if (entry.kind === "file") files.push([name, await entry.getFile()]);
    if (entry.kind === "file" || depth === 0) continue;
    for (const [inner, file] of await filesIn(entry, depth - 1)) files.push([`${name}/${inner}`, file]);
  }
  return files;
}

export async function placeOf(model: Model): Promise<Place> {
  if (typeof model === "string" || model instanceof URL) return { text: await textOf(model) };
  if (model instanceof Blob) {
    const name = (model as Partial<File>).name || "model.gguf";
    return { name, files: { [name]: model } };
  }
  if ("getFileHandle" in Object(model)) {
    const folder = model as FileSystemDirectoryHandle;
    return { name: folder.name, files: Object.fromEntries(await filesIn(folder, 1)) };
  }
  const files = Array.from((model ?? []) as ArrayLike<File>);
  if (files.length === 0 || !files.every((file) => file instanceof Blob && file.name)) {
    throw usageError("The model must be a hub name, a URL, a path, a File, a list of them or a folder's handle.");
  }
  // A picked folder's paths start with its own name.
  const pathOf = (file: File) => file.webkitRelativePath?.replace(/^[^/]*\//, "") || file.name;
  const name = files[0].webkitRelativePath?.split("/")[0] || files[0].name;
  // Such as .git, and the ._NAME.gguf that macOS leaves on other file systems.
  const isHidden = (file: File) => /\/\./.test(file.webkitRelativePath ?? "");
  const entries = files.filter((file) => !isHidden(file)).map((file) => [pathOf(file), file]);
  return { name, files: Object.fromEntries(entries) };
}
