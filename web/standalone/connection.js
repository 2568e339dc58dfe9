// Takes the place of web/connection.js: the user chooses a model, and this tab loads it.
import { engineInfo, isLoading, loadModel } from "./api.js";
import { announce, button, byId, element, setText } from "./dom.js";
import { isolate } from "./isolation.js";
import { deleteModel, hasModel, listModels, prebuiltAppConfig } from "./plait/index.js";
import { inBrowser } from "./storage.js";

const [dialog, input, progress] = [byId("chooser"), byId("model-name"), byId("progress")];
const opener = button("Choose a model", open, { id: "choose-model", hidden: true });
const about = element("p", { id: "about-engine" });
let loadingName = "";
let controller = null;
let start = null;

export { isLoading };
export const isConnected = () => Boolean(engineInfo());
export const chosenModel = () => shortName(engineInfo()?.model ?? loadingName);
export const canSee = () => false;
export const onModelChange = () => {};
export const preferModel = () => {}; // Opening an old chat must not start a download.

const shortName = (name) => (/:\/\/|^[./]/.test(name) ? name.replace(/\/?(\?.*)?$/, "").split("/").at(-1) : name);
const megabytes = (bytes) => `${Math.ceil(bytes / 2 ** 20).toLocaleString()} MiB`;

function showState(status = "") {
  const info = engineInfo();
  const lines = info ? [`${info.deviceDescription}. ${info.whyDevice}`, info.whyOneThread ?? ""] : [];
  setText(about, lines.join(" "));
  setText(opener, chosenModel() || "Choose a model");
  setText(byId("status"), status || (info?.whyOneThread && info.device === "cpu" ? "One thread" : ""));
  byId("status").title = about.textContent;
  byId("choices").disabled = Boolean(controller);
  byId("loading").hidden = !controller;
  byId("stop-loading").hidden = !controller;
}

function showFailure(text) {
  Object.assign(byId("load-failure"), { textContent: text, hidden: !text });
}

async function showStored() {
  const row = ({ name, bytes, isComplete }) => {
    const remove = () => deleteModel(name).then(showStored, (error) => showFailure(error.message));
    return element(
      "li",
      {},
      button(shortName(name), () => load(name), { title: name }),
      element("small", {}, megabytes(bytes) + (isComplete ? "" : " so far")),
      button("Delete", remove, { className: "danger", ariaLabel: `Delete ${shortName(name)}` }),
    );
  };
  const models = await listModels().catch(() => []); // A load says why there is no store.
  byId("stored").replaceChildren(...models.map(row));
  byId("stored-models").hidden = models.length === 0;
}

function open() {
  if (!dialog.open) dialog.showModal();
  showStored();
}

function showProgress({ stage, loaded, total, text }) {
  if (total) progress.value = loaded / total;
  else progress.removeAttribute("value");
  setText(byId("progress-text"), text);
  showState(`${stage[0].toUpperCase()}${stage.slice(1)}…`);
}

async function load(model) {
  if (controller) return;
  const isName = typeof model === "string";
  loadingName = isName ? model : model[0].webkitRelativePath.split("/")[0] || model[0].name;
  controller = new AbortController();
  showFailure("");
  const loaded = loadModel(model, { onProgress: showProgress, signal: controller.signal });
  showProgress({ stage: "starting", text: "Starting the engine" });
  try {
    await loaded;
    inBrowser.save("last-model", isName ? model : null);
    if (engineInfo().generates) dialog.close();
    else showFailure("This model gives embeddings or scores, and cannot chat. Choose another.");
    announce(`${chosenModel()} is ready.`);
  } catch (error) {
    if (!controller.signal.aborted) showFailure(error.message);
    open();
  }
  [loadingName, controller] = ["", null];
  showState();
}

// A link can name any file, so only a click starts a download.
async function begin() {
  showState("Starting…");
  await isolate();
  opener.hidden = false;
  showState();
  const wanted = new URLSearchParams(location.search).get("model") ?? inBrowser.load("last-model");
  input.value = wanted ?? prebuiltAppConfig.model_list[0].model;
  if (wanted && (await hasModel(wanted).catch(() => false))) load(wanted);
  else open();
}

// Call it again after a request finds the model gone.
export function connect() {
  if (!start) return void (start = begin());
  showState();
  if (!isConnected() && !controller) open();
}

byId("model").replaceWith(opener);
byId("plots").querySelector("h2").firstChild.data = "Engine ";
byId("plots").append(about);
byId("panel").ariaLabel = "Engine and sampling";
byId("suggestions").append(...prebuiltAppConfig.model_list.map(({ model }) => element("option", { value: model })));
byId("load-form").onsubmit = (event) => {
  event.preventDefault();
  navigator.storage?.persist?.(); // Else the browser may evict the model when the disk fills.
  load(input.value.trim());
};
for (const kind of ["files", "folder"]) {
  const chooser = byId(`model-${kind}`);
  byId(`open-${kind}`).onclick = () => chooser.click();
  chooser.onchange = () => {
    if (chooser.files.length) load([...chooser.files]);
    chooser.value = "";
  };
}
byId("stop-loading").onclick = () => controller?.abort();
byId("close-chooser").onclick = () => dialog.close();
