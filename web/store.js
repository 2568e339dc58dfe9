// The saved chats. All are in memory, and each is one record in IndexedDB. A write merges with the
// record in one transaction, so no tab overwrites another's. A damaged record is never overwritten.
import { isChat, merge, storedForm } from "./chat.js";

export const chats = new Map();
export const damaged = new Map(); // The records that are no chats, by their keys.
export const unsaved = new Set(); // The chats whose last write failed.

const deleted = new WeakSet();
const listeners = [];
const otherTabs = new BroadcastChannel("plait.chats");
let database = null;

export const onChange = (listener) => listeners.push(listener);
export const tellChange = () => listeners.forEach((listener) => listener());

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = (event) => {
      if (request.transaction?.mode === "readonly") event.preventDefault(); // The other reads go on.
      reject(request.error);
    };
  });

async function open() {
  const request = indexedDB.open("plait", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("chats");
  const opened = await resultOf(request);
  opened.onclose = opened.onversionchange = () => {
    opened.close();
    database = null;
  };
  return opened;
}

// Gives the work's result once it is on disk.
async function transact(mode, work) {
  database ??= open();
  const opened = await database.catch((error) => {
    database = null;
    throw error;
  });
  const transaction = opened.transaction("chats", mode);
  const ended = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  return (await Promise.all([work(transaction.objectStore("chats")), ended]))[0];
}

const isChatAt = (key, record) => isChat(record) && record.id === key;

function take(chat) {
  if (chats.has(chat.id)) merge(chats.get(chat.id), chat);
  else chats.set(chat.id, chat);
  return chats.get(chat.id);
}

async function read(records, key) {
  const record = await resultOf(records.get(key)).catch(() => null);
  if (isChatAt(key, record)) take(record);
  else if (record !== undefined) damaged.set(key, record);
  else if (!unsaved.has(chats.get(key))) chats.delete(key);
}

// If the browser has no store, the first save says so.
async function refresh(keysOf) {
  const readAll = async (records) => Promise.all((await keysOf(records)).map((key) => read(records, key)));
  await transact("readonly", readAll).catch(() => {});
  tellChange();
}

export const load = () => refresh((records) => resultOf(records.getAllKeys()));

otherTabs.onmessage = ({ data: key }) => refresh(() => [key]);

async function write(chat) {
  try {
    await transact("readwrite", async (records) => {
      const record = await resultOf(records.get(chat.id));
      if (isChatAt(chat.id, record)) merge(chat, record);
      else if (record !== undefined) records.put(record, `${chat.id} damaged ${Date.now()}`);
      const stored = storedForm(chat);
      if (stored.turns.length) records.put(stored, chat.id);
    });
    unsaved.delete(chat);
    if (storedForm(chat).turns.length) otherTabs.postMessage(chat.id);
  } catch {
    if (!deleted.has(chat)) unsaved.add(chat);
  }
}

// It also tries again those that failed. A chat that another tab has deleted comes back whole.
export async function save(...changed) {
  const kept = changed.filter((chat) => !deleted.has(chat));
  for (const chat of kept) take(chat);
  await Promise.all([...new Set([...kept, ...unsaved])].map(write));
  tellChange();
}

// For chats from a file, and for undoing a deletion.
export function restore(restored) {
  for (const chat of restored) deleted.delete(chat);
  return save(...restored.map(take));
}

// Gives false if the chat is still there.
export async function remove(chat) {
  deleted.add(chat);
  try {
    await transact("readwrite", (records) => records.delete(chat.id));
  } catch {
    if (database || !unsaved.has(chat)) return !deleted.delete(chat);
  }
  chats.delete(chat.id);
  unsaved.delete(chat);
  otherTabs.postMessage(chat.id);
  await save(); // There may be room now.
  return true;
}

export async function removeDamaged() {
  const removeEach = (records) =>
    Promise.all(
      [...damaged.keys()].map(async (key) => {
        if (!chats.has(key)) await resultOf(records.delete(key));
      }),
    );
  await transact("readwrite", removeEach).then(() => damaged.clear(), () => {});
  tellChange();
}
