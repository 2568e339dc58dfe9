// One question and its answers, side by side.
import { placeOf, questionOf } from "./chat.js";
import { announce, button, copy, element, fitToText, setText, submitOnEnter } from "./dom.js";
import { thumbnails } from "./images.js";
import { markdownView } from "./markdown.js";
import { nodeOf } from "./patch.js";
import { piecesOf } from "./tree.js";

const ENDINGS = { length: "Cut off at the token limit", stopped: "Stopped" };

function answerView(turn, index, onPick) {
  const pick = button("", onPick, { className: "pick" });
  const [summary, ending] = [element("summary"), element("small", { className: "ending" })];
  const [thoughts, text] = [markdownView(), markdownView()];
  const details = element("details", {}, summary, thoughts.node);
  const heading = turn.answers.length > 1
    ? element("header", {}, element("h2", {}, `Answer ${index + 1}`), pick)
    : element("h2", { className: "unseen" }, "Answer");
  const node = element("article", {}, heading, details, text.node, ending);
  let isStreaming = false;

  function showThoughts() {
    const answer = turn.answers[index];
    if (details.open) thoughts.show(answer.reasoning, isStreaming && !answer.content);
  }
  details.ontoggle = showThoughts;

  function update(isPicked, state) {
    const answer = turn.answers[index];
    isStreaming = Boolean(state) && !answer.ending;
    node.classList.toggle("picked", isPicked);
    node.ariaBusy = String(isStreaming);
    pick.ariaPressed = String(isPicked);
    setText(pick, isPicked ? "Picked" : "Pick");
    details.hidden = !answer.reasoning;
    setText(summary, isStreaming && !answer.content ? "Thinking…" : "Reasoning");
    showThoughts();
    text.show(answer.content, isStreaming);
    // With no state and no ending, the answer is another tab's, or its tab was closed.
    const note = state === "loading" ? `Loading ${turn.model}…` : state || answer.ending ? "" : "Unfinished";
    if (state === "loading" && ending.textContent !== note) announce(note);
    setText(ending, ENDINGS[answer.ending] ?? note);
  }
  return { node, update };
}

function editor({ text, images }, onSend, onCancel) {
  const box = element("textarea", { value: text, ariaLabel: "Edited question", oninput: () => fitToText(box) });
  const buttons = element("div", {}, button("Cancel", onCancel), element("button", { className: "primary" }, "Ask again"));
  const list = element("ul", { className: "images" }, thumbnails(images, remove));
  const form = element("form", { className: "editor" }, list, box, buttons);

  function remove(index) {
    images = images.filter((_, at) => at !== index);
    list.replaceChildren(...thumbnails(images, remove));
    box.focus();
  }

  submitOnEnter(box);
  form.onkeydown = ({ key }) => {
    if (key === "Escape") onCancel();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim() || images.length) onSend({ text: box.value.trimEnd(), images });
  };
  return form;
}

// Call update() after each change to the turn.
export function turnView(turn, actions) {
  let [picked, versions, drawn] = [0, [], ""];
  const answers = turn.answers.map((_, index) => answerView(turn, index, () => actions.show(turn, placeOf(turn, index))));

  const editButton = button("Edit", () => edit(questionOf(turn)), { className: "edit" });
  const question = element("div", { className: "question", dir: "auto" }, piecesOf(turn.question).map((piece) => nodeOf(piece)));
  if (turn.images) question.prepend(element("ul", { className: "images" }, thumbnails(turn.images)));
  const asked = element("div", { className: "asked" }, editButton, question);

  function edit(given) {
    const form = editor(given, (edited) => actions.edit(turn, edited), () => {
      form.replaceWith(asked);
      editButton.focus();
    });
    (node.querySelector(".editor") ?? asked).replaceWith(form);
    const box = form.querySelector("textarea");
    fitToText(box);
    box.focus();
  }

  const step = (by, label, ariaLabel) =>
    button(label, () => {
      const at = (versions.indexOf(turn) + by + versions.length) % versions.length;
      const other = versions[at];
      const view = actions.show(other, ...other.answers.map((_, index) => placeOf(other, index)));
      view.node.querySelector(`[aria-label="${ariaLabel}"]`).focus();
      announce(`Version ${at + 1} of ${versions.length}.`);
    }, { ariaLabel });
  const position = element("span");
  const stepper = element("div", { className: "versions" }, step(-1, "‹", "Previous version"), position, step(1, "›", "Next version"));
  const copyButton = button("Copy", () => copy(turn.answers[picked].content, copyButton));
  const note = element("small");
  const node = element(
    "section",
    { className: answers.length > 1 ? "turn several" : "turn" },
    element("h2", { className: "unseen" }, "You"),
    asked,
    element("div", { className: "answers" }, answers.map((answer) => answer.node)),
    element("footer", {}, stepper, copyButton, button("Regenerate", () => actions.regenerate(turn)), note),
  );

  function update(newPicked, newVersions, state) {
    [picked, versions] = [newPicked, newVersions];
    if (drawn === (drawn = [picked, versions.length, state, turn.revision].join())) return;
    for (const [index, answer] of answers.entries()) answer.update(index === picked, state);
    node.classList.toggle("busy", Boolean(state));
    stepper.hidden = versions.length < 2;
    setText(position, `${versions.indexOf(turn) + 1} / ${versions.length}`);
    setText(note, [turn.model.replace(/.*\/(?=.)/, ""), turn.note].filter(Boolean).join(" · "));
  }
  return { turn, node, update, edit };
}
