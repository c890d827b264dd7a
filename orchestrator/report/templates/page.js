// A figure's PNG is in the page once, as its picture.
for (const link of document.querySelectorAll("a[data-picture]")) {
  link.href = link.closest("figure").querySelector("img").src;
}

// MLflow shows the page from memory, in a frame that may not download. A link to a file would blank it.
const isFramed = location.protocol === "blob:";
document.body.classList.toggle("framed", isFramed);
document.getElementById("in-mlflow").hidden = !isFramed;
for (const path of isFramed ? [] : document.querySelectorAll("[data-file]")) {
  const link = Object.assign(document.createElement("a"), { href: path.dataset.file });
  path.replaceWith(link);
  link.append(path);
}

// The keyboard goes on from where the reader is taken.
function goTo(target) {
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// A link within the page would blank MLflow's frame too, and must also open what is folded.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const target = document.getElementById(link.getAttribute("href").slice(1));
    target.closest("details")?.setAttribute("open", "");
    goTo(target);
  });
}
