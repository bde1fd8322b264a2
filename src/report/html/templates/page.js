"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// An item describes itself, or else links to the cell that does. A group with no match is hidden.
for (const form of all(".filters")) {
  const factsOf = (item) => (item.hash ? document.getElementById(item.hash.slice(1)) : item).dataset;
  const items = all("[data-item]").map((item) => [item, factsOf(item)]);
  const total = new Set(items.map(([, facts]) => facts)).size;
  const apply = () => {
    const wanted = [...new FormData(form)].filter(([, value]) => value);
    const holds = (facts, name, value) => {
      if (name === "surprise") return name in facts;
      return name === "anomaly" ? facts.anomaly.split(" ").includes(value) : facts[name] === value;
    };
    const matched = new Set();
    for (const [item, facts] of items) {
      const matches = wanted.every(([name, value]) => holds(facts, name, value));
      item.classList.toggle("unmatched", !matches);
      if (matches) matched.add(facts);
    }
    for (const group of all("[data-group]")) group.hidden = !group.querySelector("[data-item]:not(.unmatched)");
    if (wanted.length) for (const rest of all(".rest")) rest.open = true;
    form.querySelector("output").value = wanted.length ? `${matched.size} of ${total} cells` : "";
  };
  form.hidden = false;
  form.addEventListener("change", apply);
  addEventListener("pageshow", apply);
}

// An operation's detail, under the pointer or the keyboard's focus.
const tip = document.getElementById("tip");
function showDetail({ target }) {
  const bar = target.closest?.(".lanes g[tabindex]");
  tip.hidden = !bar;
  if (!bar) return;
  tip.textContent = bar.querySelector("desc").textContent;
  tip.style.left = "0";
  const { left, top, bottom } = bar.getBoundingClientRect();
  const below = bottom + 6 + tip.offsetHeight < innerHeight;
  tip.style.top = `${below ? bottom + 6 : Math.max(0, top - 6 - tip.offsetHeight)}px`;
  tip.style.left = `${Math.max(4, Math.min(left, innerWidth - tip.offsetWidth - 20))}px`;
}
addEventListener("mouseover", showDetail);
addEventListener("focusin", showDetail);
addEventListener("scroll", () => showDetail({ target: document.activeElement }), true);
addEventListener("keydown", ({ key }) => { if (key === "Escape") tip.hidden = true; });

// A page opened from disk knows where its files are, so its commands can work from any folder.
if (location.protocol === "file:") {
  const folder = decodeURIComponent(new URL(".", location).pathname);
  const quoted = (path) => (/^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);
  for (const code of all("code[data-file]")) code.textContent = `lostwrite replay ${quoted(folder + code.dataset.file)}`;
}

for (const command of navigator.clipboard ? all(".command") : []) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  const say = (text) => () => { button.textContent = text; };
  button.onclick = () => navigator.clipboard.writeText(command.firstChild.textContent).then(say("Copied"), say("Not allowed"));
  button.onblur = say("Copy");
  command.append(button);
}

// Coming back to the overview returns to the link that was followed.
let followed;
addEventListener("click", ({ target }) => { followed = target.closest(".home a") ?? followed; });
function arrive() {
  tip.hidden = true;
  const place = document.getElementById(location.hash.slice(1));
  for (const fold of all("details")) if (fold.contains(place)) fold.open = true;
  if (place?.id === "overview" && followed) {
    followed.focus({ preventScroll: true });
    followed.scrollIntoView({ block: "center" });
  }
}
addEventListener("hashchange", arrive);
arrive();
