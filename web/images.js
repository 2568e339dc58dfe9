// The images of a question, each as plain data: { name, url }, where the URL holds the bytes.
import { button, element } from "./dom.js";

// Each turn sends all earlier images again, and each save writes them, so large ones are scaled down.
const KEPT_BYTES = 1 << 20;
const LONGEST_SIDE = 2048;
const QUALITY = 0.92;
const SERVED_TYPE = /^image\/(jpeg|png|webp|gif)$/;

function urlOf(blob) {
  const reader = new FileReader();
  reader.readAsDataURL(blob);
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
  });
}

// A PNG is likely a screenshot, whose text JPEG would blur.
async function redrawn(bitmap, type) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  const saveAs = (format) => new Promise((resolve) => canvas.toBlob(resolve, format, QUALITY));
  const exact = type === "image/png" && (await saveAs(type));
  return exact && exact.size <= 2 * KEPT_BYTES ? exact : saveAs("image/jpeg");
}

// Throws if the browser cannot show the file.
export async function readImage(file) {
  const bitmap = await createImageBitmap(file);
  const isKept = file.size <= KEPT_BYTES && SERVED_TYPE.test(file.type);
  const blob = isKept ? file : await redrawn(bitmap, file.type);
  bitmap.close();
  return { name: file.name, url: await urlOf(blob) };
}

// With `onRemove`, each has a button for that, which gives its index.
export const thumbnails = (images, onRemove) =>
  images.map(({ name, url }, index) =>
    element(
      "li",
      {},
      element("img", { src: url, alt: name, title: name }),
      onRemove ? button("×", () => onRemove(index), { ariaLabel: `Remove ${name}` }) : [],
    ),
  );
