// The images that wait to be sent with a message, and the ways to add them: paste, drop and a button.
import { canSee, chosenModel, onModelChange } from "./connection.js";
import { announce, byId, showProblem } from "./dom.js";
import { readImage, thumbnails } from "./images.js";

const [list, chooser] = [byId("attached"), byId("image-file")];
const drafts = new Map(); // The images, by the draft's name.
let shown = "";
let reading = Promise.resolve(); // Files are read one at a time, so they keep their order.

export const attachedTo = (draft) => drafts.get(draft) ?? [];
export const whenRead = () => reading;

function remove(index) {
  setAttached(shown, attachedTo(shown).filter((_, at) => at !== index));
  byId("message").focus();
}

const draw = () => list.replaceChildren(...thumbnails(attachedTo(shown), remove));

export function showAttached(draft) {
  if (shown !== (shown = draft)) draw();
}

export function setAttached(draft, images) {
  drafts.set(draft, images);
  if (draft === shown) draw();
}

function attach(files) {
  if (!canSee()) return showProblem(`${chosenModel() || "This model"} takes no images.`);
  showProblem("");
  const draft = shown;
  const add = (image) => {
    setAttached(draft, [...attachedTo(draft), image]);
    announce(`Attached ${image.name}.`);
  };
  const refuse = ({ name }) => showProblem(`${name} is no image that this browser can read. Save it as JPEG or PNG.`);
  for (const file of files) reading = reading.then(() => readImage(file)).then(add, () => refuse(file));
}

onModelChange(() => (byId("attach").hidden = !canSee()));
byId("attach").onclick = () => chooser.click();
chooser.onchange = () => {
  attach([...chooser.files]);
  chooser.value = "";
  byId("message").focus();
};

// Office programs copy a picture of the text beside the text itself.
byId("message").onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
  event.preventDefault();
  attach([...files]);
};

// A file that is dropped anywhere would otherwise take the page's place.
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("composer").classList.toggle("dropping", name === "dragover" && canSee());
    if (name === "drop") attach([...event.dataTransfer.files]);
  });
}
