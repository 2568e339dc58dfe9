// The three live plots, from the differences between readings of /metrics.
import { fetchMetrics } from "./api.js";
import { byId, sleep } from "./dom.js";

const PERIOD_MS = 500;
const POINTS = 61;
const SMOOTHING = 3; // A rate is taken over this many periods.
const HEIGHT = 100;

const percent = (fraction) => `${(100 * fraction).toFixed(fraction > 0 && fraction < 0.1 ? 1 : 0)}%`;
const gain = (from, to, name) => to[name] - from[name];
const acceptance = (from, to) =>
  gain(from, to, "draft_tokens_accepted_total") / gain(from, to, "draft_tokens_total");

// `values` end at the right edge. One that is not a number counts as 0.
function draw(id, values, top, figure) {
  const plot = byId(id);
  const first = POINTS - values.length;
  const points = values.map((value, at) => `${first + at},${HEIGHT * (1 - (value || 0) / top)}`);
  const [area, line] = plot.querySelectorAll("path");
  line.setAttribute("d", `M${points.join(" ")}`);
  area.setAttribute("d", `M${first},${HEIGHT} ${points.join(" ")} ${POINTS - 1},${HEIGHT}Z`);
  plot.querySelector("b").textContent = figure;
}

function show(readings) {
  const series = (of) =>
    readings.map((to, at) => of(readings[Math.max(0, at - SMOOTHING)], to)).slice(-POINTS);

  const speed = series((from, to) => gain(from, to, "generated_tokens_total") / gain(from, to, "seconds") || 0);
  const now = speed.at(-1);
  draw("speed", speed, Math.max(10, ...speed), now.toFixed(now > 0 && now < 100 ? 1 : 0));

  // One chat takes little of a cache, so the scale follows the peak.
  const kv = series((_, to) => to.kv_pages_in_use / to.kv_pages || 0);
  draw("kv", kv, Math.min(1, 1.25 * Math.max(0.01, ...kv)), percent(kv.at(-1)));

  const overall = acceptance(readings[0], readings.at(-1));
  draw("drafts", series(acceptance), 1, isNaN(overall) ? "no drafts" : percent(overall));
}

// Runs for as long as the page does, unless the server has no metrics.
export async function runPlots(isWanted) {
  for (const svg of byId("plots").querySelectorAll("svg")) {
    svg.setAttribute("viewBox", `0 0 ${POINTS - 1} ${HEIGHT}`);
    svg.setAttribute("preserveAspectRatio", "none");
  }
  let readings = [];
  for (;;) {
    const reading = !document.hidden && isWanted() && (await fetchMetrics().catch((error) => error));
    if (reading.status === 404) return byId("plots").remove();
    if (!reading || reading instanceof Error) {
      readings = []; // The counters may have begun again by the next reading.
    } else {
      readings = [...readings, { ...reading, seconds: performance.now() / 1000 }];
      readings = readings.slice(-POINTS - SMOOTHING);
      show(readings);
    }
    await sleep(PERIOD_MS);
  }
}
