// Filtering and copying. Everything can be read without this script.
"use strict";

const form = document.getElementById("filters");
const findings = [...document.querySelectorAll(".finding")];
const FACETS = ["status", "target", "oracle"];
const texts = new Map();

// Every script mentions saving and loading, so scripts and commands are not searched.
function textOf(finding) {
  if (!texts.has(finding)) {
    const parts = finding.querySelectorAll(":scope > summary, .timeline, .versus, .facts");
    texts.set(finding, [...parts].map((part) => part.textContent).join(" ").toLowerCase());
  }
  return texts.get(finding);
}

function filter() {
  const fields = form.elements;
  const words = fields.text.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const finding of findings) {
    finding.hidden = !(
      FACETS.every((facet) => ["", finding.dataset[facet]].includes(fields[facet].value)) &&
      words.every((word) => textOf(finding).includes(word))
    );
  }
  const shown = findings.filter((finding) => !finding.hidden).length;
  const total = findings.length;
  document.getElementById("shown").textContent = shown < total ? `${shown} of ${total}` : total;
  document.getElementById("no-match").hidden = shown > 0;
}

function choose(query) {
  const chosen = new URLSearchParams(query);
  for (const name of ["text", ...FACETS]) form.elements[name].value = chosen.get(name) ?? "";
  filter();
}

function reveal(hash) {
  const finding = findings.find(({ id }) => `#${id}` === hash);
  if (!finding) return;
  if (finding.hidden) choose("");
  finding.open = true;
  finding.querySelector("summary").focus();
  finding.scrollIntoView();
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // no clipboard over plain HTTP
    button.textContent = "Selected";
  }
  document.getElementById("announcer").textContent = button.textContent;
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

if (form) {
  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => choose(""));
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a[href]");
    if (link?.dataset.filter) choose(link.dataset.filter);
    else if (link) reveal(link.hash);
    else if (target.matches(".copyable button")) copy(target);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.text.focus();
  });
  addEventListener("hashchange", () => reveal(location.hash));
  reveal(location.hash);
}
