// Installs the service worker. On a first visit the page then loads again through it, to gain threads.
import { sleep } from "./dom.js";
import { inTab } from "./storage.js";

const PATIENCE_MS = 20_000;

// Gives false if it cannot be installed, as on a page that is not secure.
async function install() {
  const registration = await navigator.serviceWorker?.register("service-worker.js").catch(() => null);
  const worker = registration?.active ?? registration?.waiting ?? registration?.installing;
  while (worker && !["activated", "redundant"].includes(worker.state)) {
    await new Promise((resolve) => (worker.onstatechange = resolve));
  }
  return worker?.state === "activated";
}

// It never resolves if the page reloads.
export async function isolate() {
  const installed = install();
  const hasTried = inTab.load("reloaded");
  inTab.save("reloaded", null);
  if (self.crossOriginIsolated || hasTried || !(await Promise.race([installed, sleep(PATIENCE_MS)]))) return;
  inTab.save("reloaded", true);
  // With no memory of the try, it could reload for ever. What has been typed would be lost.
  if (!inTab.load("reloaded") || document.getElementById("message").value) return;
  location.reload();
  await new Promise(() => {});
}
