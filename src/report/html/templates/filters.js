// The filters are the address's query, so that Back, reload and a shared link keep them.
for (const form of all(".filters")) {
  // An item describes its cell, or else links to the element that does.
  const cellOf = (item) => (item.hash ? document.getElementById(item.hash.slice(1)) : item);
  const items = all("[data-item]").map((item) => [item, cellOf(item)]);
  const cellLinks = all("a[data-item], a[data-cell]").map((link) => [link, cellOf(link).id]);
  const cells = [...new Set(items.map(([, cell]) => cell))];
  const fields = all("[name]", form);

  const holds = ({ dataset }, [name, value]) => {
    if (name === "surprise") return name in dataset;
    return name === "anomaly" ? dataset.anomaly.split(" ").includes(value) : dataset[name] === value;
  };

  const fill = (query) => {
    for (const field of fields) {
      const value = query.get(field.name) ?? "";
      if (!field.options) {
        field.checked = value !== "";
        continue;
      }
      // A link may ask for what this page lacks. The form must still say so.
      if (![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
      field.value = value;
      if (value) field.parentElement.hidden = false;
    }
  };

  const wanted = () => [...new FormData(form)].filter(([, value]) => value);

  const apply = () => {
    fill(new URLSearchParams(location.search));
    const filters = wanted();
    const { anomaly = "", guard } = Object.fromEntries(filters);
    const matched = new Set(cells.filter((cell) => filters.every((filter) => holds(cell, filter))));
    const isMatched = (number) => matched.has(document.getElementById(`cell-${number}`));
    const shown = "[data-item]:not(.unmatched)";
    for (const [item, cell] of items) item.classList.toggle("unmatched", !matched.has(cell));
    for (const group of all("[data-group]")) group.hidden = !group.querySelector(shown);
    for (const part of all("[data-cells]")) part.hidden = !part.dataset.cells.split(" ").some(isMatched);
    for (const part of all("[data-only]")) part.hidden = part.dataset.only !== anomaly;
    for (const edit of all("[data-of-guard]")) edit.hidden = Boolean(guard) && edit.dataset.ofGuard !== guard;
    for (const conflict of all(".change .conflict")) conflict.hidden = Boolean(anomaly) && conflict.dataset.kind !== anomaly;
    for (const count of all("[data-count]")) {
      const { length } = all(shown, count.closest("[data-group]"));
      count.textContent = `${length} ${length === 1 ? "cell" : "cells"}`;
    }
    for (const [link, id] of cellLinks) {
      const conflict = `${id}-${anomaly}-1`;
      link.setAttribute("href", `#${document.getElementById(conflict) ? conflict : id}`);
    }
    if (filters.length) for (const rest of all(".rest")) rest.open = true;
    form.querySelector("output").textContent = filters.length ? `${matched.size} of ${cells.length} cells` : "";
    form.querySelector("[type=reset]").hidden = !filters.length;
  };

  const choose = (filters) => {
    const address = new URL(location);
    address.search = new URLSearchParams(filters);
    history.pushState(null, "", address);
    apply();
  };

  form.hidden = false;
  form.addEventListener("change", () => choose(wanted()));
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    choose([]);
    form.querySelector("label:not([hidden]) [name]")?.focus();
  });
  addEventListener("popstate", apply);
  addEventListener("pageshow", apply);
  apply();
}
