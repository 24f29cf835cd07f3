// /commit: shows the draft, whose message can be edited, and commits it once the user agrees.

import { choose, toast } from "../shared/dialogs.js";
import { patchView } from "../shared/diff.js";
import { fold, h } from "../shared/dom.js";
import { visible } from "../shared/format.js";

/** `post` takes a route of the conversation and a body. After a failure the dialog comes back, with the message. */
export async function commit(post, message, { model, mode }) {
  toast("Drafting the commit…");
  const draft = await post("/commit-draft", { message, model, yes: mode === "yes" });
  document.querySelector(".toast")?.remove();
  const editor = h("textarea", { rows: 6, "aria-label": "Commit message" }, draft.message);
  const failure = h("p.notice.bad", { role: "alert", hidden: true });
  const body = h(
    "div.commit",
    failure,
    editor,
    h("ul", draft.files.map((line) => h("li", visible(line)))),
    fold(".step", ["Show the changes"], () => patchView(draft.patch)),
    draft.notes.map((note) => h("p.muted", visible(note))),
  );
  while (await choose(`Commit to ${visible(draft.branch)}?`, body, [["yes", "Commit", "primary"]])) {
    try {
      toast("Committing…");
      const { said } = await post("/commit", { fingerprint: draft.fingerprint, message: editor.value });
      if (said.includes("\n")) choose("Committed", h("pre.said", said));
      return toast(said.split("\n")[0]);
    } catch (error) {
      document.querySelector(".toast")?.remove();
      failure.textContent = error.message;
      failure.hidden = false;
    }
  }
}
