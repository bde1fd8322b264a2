"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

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
  const quoted = (path) => (/^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);
  for (const code of all("code[data-href]")) {
    code.textContent = `lostwrite replay ${quoted(decodeURIComponent(new URL(code.dataset.href, location).pathname))}`;
  }
}

// A page that is served over plain HTTP has no clipboard API, but may still copy what is selected.
async function copy(code) {
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    return true;
  } catch {
    return document.execCommand("copy");
  }
}
for (const command of all(".command")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.onclick = async () => { button.textContent = (await copy(command.firstChild)) ? "Copied" : "Press Ctrl+C"; };
  button.onblur = () => { button.textContent = "Copy"; };
  command.append(button);
}

// A browser leaves a focused link where it is if any of it shows, even from under the column of names.
addEventListener("focusin", ({ target }) => {
  if (target.matches(".scroll a:focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
