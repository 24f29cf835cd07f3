// Naming and choosing folders.

import { select } from "./dom.js";

const CHOSEN = "inhouse.folder";

/** Returns the shortest end of `path` that none of the `others` has. */
export function folderName(path, others) {
  const parts = path.split("/");
  const ends = parts.map((_, at) => parts.slice(-1 - at).join("/"));
  return ends.find((end) => !others.some((other) => other !== path && other.endsWith(`/${end}`))) ?? path;
}

/** Makes a list to choose from, which starts at the folder that was last chosen in any view. */
export function folderSelect(folders, changed) {
  const onchange = (event) => {
    localStorage.setItem(CHOSEN, event.target.value);
    changed(event);
  };
  return select({ "aria-label": "Folder", onchange }, folders.map((path) => [path, folderName(path, folders)]), localStorage.getItem(CHOSEN));
}
