// Asking for the key.

import { key } from "../shared/api.js";
import { h } from "../shared/dom.js";

export function gate(problem, enter) {
  const field = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const lasting = h("input", { type: "checkbox" });
  const onsubmit = (event) => {
    event.preventDefault();
    key.offer(field.value.trim(), lasting.checked);
    enter();
  };
  queueMicrotask(() => field.focus());
  return h(
    "main.gate",
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "console/page/icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", "inhouse"),
      h("p.muted", "This console can run commands, so it needs its key. ", h("code", "inhouse serve"), " said where to find that when it started."),
      h("label.field", "Key", field),
      problem && h("p.notice.bad", { role: "alert" }, problem),
      h("label.tick", lasting, "Remember on this device"),
      h("button.primary", "Unlock"),
    ),
  );
}
