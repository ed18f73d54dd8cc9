// A figure opens over the page, wide enough to read on a phone. A tap or Escape closes it.
document.addEventListener("DOMContentLoaded", () => {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.addEventListener("click", () => dialog.close());

  // An HTML output manages its own images, and a linked image keeps its link.
  for (const image of document.querySelectorAll("article img:not(.text_html img, a img)")) {
    const button = document.createElement("button");
    button.className = "enlarge";
    button.title = "Enlarge";
    image.replaceWith(button);
    button.append(image);
    button.addEventListener("click", () => {
      dialog.replaceChildren(image.cloneNode());
      dialog.showModal();
    });
  }
});
