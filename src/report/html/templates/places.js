// What the address's fragment points to: open it, name it in the title, and give the focus back on return.
const pageTitle = document.title;
const nowhere = document.getElementById("nowhere");

// By view: the link by which it was last left.
const leftBy = new Map();
const viewOf = (element) => element?.closest(".view") ?? null;
addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (link && !link.closest("nav")) leftBy.set(viewOf(link), link);
});

let lastView;
function arrive() {
  tip.hidden = true;
  const id = location.hash.slice(1);
  const place = document.getElementById(id);
  nowhere.hidden = Boolean(place) || !id;
  nowhere.textContent = `This page has nothing at #${id}. The link may be for another run, or for an example that was left out.`;
  const title = place?.closest("[data-title]")?.dataset.title;
  document.title = title ? `${title} · lostwrite` : pageTitle;

  const conflict = place?.closest(".conflict");
  if (conflict) {
    for (const other of all(".conflict", viewOf(place) ?? conflict)) other.open = false;
    for (const fold of all("details")) if (fold.contains(place)) fold.open = true;
    place.scrollIntoView();
  }

  // Only a return to the view that led here counts, and not a new visit.
  const view = viewOf(place);
  const link = leftBy.get(view);
  const hasReturned = link && view !== lastView && viewOf(document.getElementById(link.hash.slice(1))) === lastView;
  lastView = view;
  if (hasReturned) {
    link.focus({ preventScroll: true });
    link.scrollIntoView({ block: "center", inline: "nearest" });
  } else if (!nowhere.hidden) {
    scrollTo(0, 0);
  }
}
addEventListener("hashchange", arrive);
arrive();
