// The answers under way, at most one in each chat. They go on while another chat is open.
import { streamChat } from "./api.js";
import { addTurn, goTo, hasBegun, messageOf, messagesTo } from "./chat.js";
import { chosenModel, connect, isLoading } from "./connection.js";
import { requestFor } from "./settings.js";
import * as store from "./store.js";

const SAVE_MS = 3000;
const PATIENCE_MS = 500; // After this long, the page finds out what the answer is waiting for.

const jobs = new Map(); // By the chat's id.

export const isAnswering = (chat) => jobs.has(chat.id);
export const stop = (chat) => jobs.get(chat.id)?.controller.abort();

// It is "loading" while the turn's model loads, "streaming" after that, and empty once it has ended.
export function stateOf(chat, turn) {
  const job = jobs.get(chat.id);
  return job?.turn !== turn ? "" : job.isLoading ? "loading" : "streaming";
}

function describe(usage, firstTokenSeconds, seconds) {
  const speed = usage.completion_tokens / (seconds - firstTokenSeconds);
  return [
    `${usage.completion_tokens.toLocaleString()} tokens`,
    ...(seconds - firstTokenSeconds > 0.1 ? [`${speed.toFixed(1)} per second`] : []),
    `first after ${firstTokenSeconds.toFixed(2)} s`,
  ].join(" · ");
}

async function receive(chat, job, request, onProgress) {
  const { turn, controller } = job;
  const start = performance.now();
  let [firstTokenSeconds, saved, isAccepted] = [null, -Infinity, false];
  setTimeout(async () => {
    if (isAccepted || controller.signal.aborted) return;
    job.isLoading = (await isLoading(turn.model)) && !isAccepted;
    onProgress(turn);
  }, PATIENCE_MS);

  for await (const { choices, usage } of streamChat(request, controller.signal)) {
    [isAccepted, job.isLoading] = [true, false];
    for (const { index, delta, finish_reason: ending } of choices) {
      const choice = turn.answers[index];
      choice.content += delta.content ?? "";
      choice.reasoning += delta.reasoning_content ?? "";
      choice.ending ||= ending ?? "";
    }
    ++turn.revision;
    onProgress(turn);
    if (!hasBegun(turn)) continue; // The server sends empty chunks while it reads a long prompt.
    const now = performance.now();
    firstTokenSeconds ??= (now - start) / 1000;
    if (usage) turn.note = describe(usage, firstTokenSeconds, (now - start) / 1000);
    if (now - saved < SAVE_MS) continue;
    saved = now;
    store.save(chat);
  }
}

// Asks `question` after the place `parent`, and gives the turn with any error's message. If nothing
// comes of it, the turn is taken back and `onNothing` is called.
export async function answer(chat, parent, question, { onProgress, onNothing }) {
  const [model, { tip, updated }] = [chosenModel(), chat];
  const request = requestFor(model, [...messagesTo(chat, parent), messageOf(question)]);
  const turn = addTurn(chat, parent, question, model, request.n);
  const job = { turn, controller: new AbortController(), isLoading: false, end };

  function end(isLeaving) {
    if (jobs.get(chat.id) !== job) return;
    jobs.delete(chat.id);
    job.controller.abort();
    if (hasBegun(turn)) {
      for (const each of turn.answers) each.ending ||= "stopped";
      ++turn.revision;
      store.save(chat);
    } else {
      Object.assign(chat, { turns: chat.turns.filter((each) => each !== turn), updated });
      goTo(chat, tip);
      if (!chat.turns.length) store.chats.delete(chat.id);
      onNothing(isLeaving);
    }
    store.tellChange();
  }

  jobs.set(chat.id, job);
  store.chats.set(chat.id, chat);
  store.tellChange();
  let problem = "";
  try {
    await receive(chat, job, request, onProgress);
  } catch (error) {
    if (!job.controller.signal.aborted) {
      problem = error.message;
      if ([0, 401, 404, 503].includes(error.status)) connect();
    }
  }
  end(false);
  return { turn, problem };
}

window.addEventListener("pagehide", () => jobs.forEach((job) => job.end(true)));
