// Waits for the server, asks for the key if it wants one, and offers its models.
import { fetchLoadedNames, fetchModels, hasKey, setKey } from "./api.js";
import { byId, element, setText, showDialog, sleep } from "./dom.js";
import { inBrowser } from "./storage.js";

const RETRY_MS = 1000;
const EMPTY_RETRY_MS = 5000; // The server may read the disk to list its models.

const [picker, status] = [byId("model"), byId("status")];
let models = [];
let wanted = inBrowser.load("model");
let attempt = null;
let isReady = false;
const listeners = [];

export const isConnected = () => isReady;
export const chosenModel = () => picker.value;
export const canSee = () => Boolean(models.find(({ id }) => id === picker.value)?.sees);
export const onModelChange = (listener) => listeners.push(listener);

// It takes effect once the server has that model.
export function preferModel(id) {
  wanted = id;
  const model = models.find((each) => each.id === id) ?? models.find((each) => each.id === picker.value);
  if (!model) return;
  picker.value = model.id;
  const context = model.contextTokens ? `, with a context of ${model.contextTokens.toLocaleString()} tokens` : "";
  picker.title = model.id + context;
  listeners.forEach((listener) => listener());
}

export async function isLoading(id) {
  const name = models.find((model) => model.id === id)?.parent ?? id;
  return fetchLoadedNames().then((names) => Boolean(name) && !names.includes(name), () => false);
}

function showModels(listed) {
  if (JSON.stringify(listed) === JSON.stringify(models)) return;
  models = listed;
  const option = ({ id, parent }) => element("option", { value: id }, parent ? `${id} (adapter of ${parent})` : id);
  picker.replaceChildren(...models.map(option));
  preferModel(wanted);
}

function showStatus(text, isLocked = false) {
  isReady = !text;
  setText(status, text);
  picker.hidden = !isReady;
  byId("unlock").hidden = !isLocked;
  byId("change-key").hidden = !hasKey();
}

// Gives false if the user would rather not.
async function askForKey(hint) {
  const input = Object.assign(byId("key"), { value: "" });
  byId("key-hint").textContent = hint;
  byId("forget-key").hidden = !hasKey();
  const choice = await showDialog(byId("key-dialog"));
  if (choice) setKey(choice === "forget" ? null : input.value.trim(), byId("remember-key").checked);
  input.value = "";
  return Boolean(choice);
}

async function findModels() {
  for (;;) {
    try {
      showModels(await fetchModels());
      byId("no-models").hidden = models.length > 0;
      if (models.length) return showStatus("");
      showStatus("No model to chat with");
      await sleep(EMPTY_RETRY_MS);
    } catch (error) {
      const isLocked = error.status === 401;
      showStatus(isLocked ? "Locked" : error.status === 503 ? "Waiting for the model…" : "Offline", isLocked);
      const hint = hasKey() ? "That key was not accepted. Try again." : "It is one that the server was started with.";
      if (!isLocked) await sleep(RETRY_MS);
      else if (!(await askForKey(hint))) return;
    }
  }
}

// Call it again after a request finds the server or its model gone, or the key wrong.
export function connect() {
  if (!attempt) attempt = findModels().then(() => (attempt = null));
}

picker.onchange = () => {
  preferModel(picker.value);
  inBrowser.save("model", picker.value);
};
byId("unlock").onclick = connect;
byId("change-key").onclick = async () => (await askForKey("Give another key, or forget this one.")) && connect();
window.addEventListener("focus", () => isReady && connect()); // A model may have been pulled since.
