// Keeps the page's own files, so that it opens offline, and adds the headers that allow threads,
// which many static hosts cannot send. scripts/packages/web.py defines RELEASE above this line.
/* global RELEASE */
const { scope } = self.registration;
const PREFIX = `plait ${scope} `; // One origin may have several copies of the page.
const CACHE = PREFIX + RELEASE.version;
const URLS = RELEASE.files.map((name) => scope + name);

async function removeReleases(kept) {
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== kept) await caches.delete(name);
  }
}

// A browser keeps a service worker whose script is gone, which would hide for ever what the address
// has now, such as another server on the same port of localhost.
async function leaveIfGone(clientId, url) {
  const response = await fetch(self.location.href, { cache: "no-cache" }).catch(() => null);
  const isPage = response?.ok && response.headers.get("content-type")?.startsWith("text/html");
  if (!isPage && ![401, 403, 404, 410].includes(response?.status)) return;
  const client = await self.clients.get(clientId);
  await self.registration.unregister();
  await removeReleases();
  await client?.navigate(url);
}

async function answer(url) {
  const response = (await caches.match(url, { cacheName: CACHE })) ?? (await fetch(url));
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}

// A new release takes over once the old one's tabs are closed, so no tab mixes their files.
self.oninstall = (event) => {
  const requests = URLS.map((url) => new Request(url, { cache: "no-cache" }));
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(requests)));
};
self.onactivate = (event) => event.waitUntil(removeReleases(CACHE).then(() => self.clients.claim()));
self.onfetch = (event) => {
  const path = event.request.url.replace(/[?#].*/, "");
  const url = path === scope ? `${scope}index.html` : path;
  if (!URLS.includes(url)) return;
  event.respondWith(answer(url));
  if (event.request.mode === "navigate") event.waitUntil(leaveIfGone(event.resultingClientId, path));
};
