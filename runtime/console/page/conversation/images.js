// Images: those of a message or a result, and attaching one. In a message's text, a mark stands for each.

import { get, post } from "../shared/api.js";
import { choose } from "../shared/dialogs.js";
import { fill, h } from "../shared/dom.js";

const MARK = /\[image:([0-9a-f]{12})\]/g;
const MOST_MIB = 23; // In base64, that is just within the server's limit on a body.

export const markedDigests = (text) => [...new Set(Array.from(text.matchAll(MARK), (found) => found[1]))];
export const withoutMarks = (text) => text.replace(MARK, "").trim();

/** Shows images small, and one in full when it is pressed. */
export const thumbnails = (digests) => digests.length > 0 && h("div.images", digests.map(thumbnail));

/** An event from before there were images has no list of them. */
export const imagesOf = ({ images = [] }) => thumbnails(images.map((image) => image.digest));

function thumbnail(digest) {
  const button = h("button", { type: "button", "aria-label": "Show the image in full" });
  get(`images/${digest}`, new AbortController().signal).then(
    ({ url }) => {
      fill(button, h("img", { src: url, alt: "" }));
      button.addEventListener("click", () => choose("Image", h("img.whole", { src: url, alt: "The image" })));
    },
    (error) => button.replaceWith(h("small.muted", error.message)),
  );
  return button;
}

/** Sends a file to the server, and resolves to its mark. */
export async function upload(file) {
  if (file.size > MOST_MIB * 2 ** 20) throw new Error(`${file.name} is over ${MOST_MIB} MiB. Scale it down.`);
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach an image's file.`));
    reader.readAsDataURL(file);
  });
  return (await post("images", { name: file.name, base64: url.split(",")[1] ?? "" })).mark;
}
