// The settings form, as the fields of a request. What is left empty is the model's choice.
import { byId } from "./dom.js";
import { inBrowser } from "./storage.js";

const form = byId("settings");
const values = () => Object.fromEntries(new FormData(form));

function restore() {
  const saved = inBrowser.load("settings");
  for (const name of Object.keys(values())) {
    form.elements[name].value = saved?.[name] ?? (name === "n" ? "1" : "");
  }
}

restore();
window.addEventListener("storage", ({ key }) => key === "plait.settings" && restore()); // Another tab's change.
form.oninput = () => inBrowser.save("settings", values());
form.onreset = () => inBrowser.save("settings", {});
form.onsubmit = (event) => event.preventDefault();

// The server checks the ranges, and its message names the field.
export function requestFor(model, messages) {
  const { system, thinking, ...numbers } = values();
  const given = Object.entries(numbers).filter(([, text]) => text !== "");
  return {
    ...(model && { model }),
    messages: system.trim() ? [{ role: "system", content: system }, ...messages] : messages,
    ...Object.fromEntries(given.map(([name, text]) => [name, Number(text)])),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "on" } }),
  };
}
