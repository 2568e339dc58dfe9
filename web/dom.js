// Building the page from nodes. Nothing here, or anywhere else, turns a string into markup.

export const byId = (id) => document.getElementById(id);

// Children are nodes, strings, or lists of them.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) node.append(child);
  return node;
}

export const button = (label, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, label);

// It leaves an equal text alone, so that no selection is lost and nothing is read out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Tells a screen reader.
export const announce = (text) => byId("announcer").replaceChildren(element("p", {}, text));

export function showProblem(text) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

// Enter submits the box's form, and Shift+Enter adds a line.
export function submitOnEnter(box) {
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
}

export function fitToText(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

// Gives the value of the button that closed the dialog, which is empty after Esc.
export function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

// Browsers offer navigator.clipboard only on localhost and over TLS, and the older way everywhere.
export function copy(text, pressed) {
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  const written = navigator.clipboard?.writeText(text).then(() => true, () => false);
  const isCopied = written ?? document.execCommand("copy");
  document.oncopy = null;
  Promise.resolve(isCopied).then(async (isDone) => {
    pressed.firstChild.data = isDone ? "Copied" : "Not copied";
    announce(pressed.textContent);
    await sleep(1200);
    pressed.firstChild.data = "Copy";
  });
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
