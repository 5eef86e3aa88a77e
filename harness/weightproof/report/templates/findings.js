// Filters, and the address that holds them: #PLACE&status=known&text=slot, where PLACE is a section
// or an open finding. Everything can be read without the scripts.
"use strict";

const form = document.getElementById("filters");
const findings = [...document.querySelectorAll(".finding")];
const missing = document.getElementById("missing");
const FILTERS = form ? ["text", "status", "target", "oracle", "only"] : [];
const STATUSES = ["new", "regressed", "known", "fixed", "flaky"];
const texts = new Map();
const links = [...document.querySelectorAll("a[href^='#']")];
let named = null; // the open finding that the address names

// Scripts, commands and the sentences that most findings share are not searched.
function textOf(finding) {
  if (!texts.has(finding)) {
    const parts = finding.querySelectorAll(":scope > summary, .timeline, .remedy, .versus, .facts > :not(.usual)");
    texts.set(finding, [...parts].map((part) => part.textContent).join(" ").toLowerCase());
  }
  return texts.get(finding);
}

function chosen() {
  return FILTERS.map((name) => [name, form.elements[name].value]).filter(([, value]) => value);
}

function mentions(finding, word) {
  return STATUSES.includes(word) ? finding.dataset.status === word : textOf(finding).includes(word);
}

function matches(finding, [name, value]) {
  if (name === "text") return value.toLowerCase().split(/\s+/).every((word) => mentions(finding, word));
  if (name === "only") return value.split(" ").includes(finding.id.replace("finding-", ""));
  if (name === "status" && value === "failing") return ["new", "regressed"].includes(finding.dataset.status);
  return finding.dataset[name] === value;
}

function filter() {
  if (!form) return;
  const filters = chosen();
  for (const finding of findings) finding.hidden = !filters.every((it) => matches(finding, it));
  const shown = findings.filter((finding) => !finding.hidden).length;
  const total = findings.length;
  document.getElementById("shown").textContent = shown < total ? `${shown} of ${total}` : total;
  document.getElementById("no-match").hidden = shown > 0;
  document.getElementById("only").hidden = !form.elements.only.value;
}

function choose(query) {
  for (const name of FILTERS) {
    const field = form.elements[name];
    const value = query.get(name) ?? "";
    // An address from another run may name a target that has no finding here.
    if (field.options && ![...field.options].some((option) => option.value === value)) {
      field.add(new Option(value, value));
    }
    field.value = value;
  }
  filter();
}

function explainAbsence(place) {
  const gone = [...document.querySelectorAll("#unseen li")].some((it) => it.dataset.id === place);
  const id = place.replace("finding-", "");
  missing.textContent = gone
    ? `Finding ${id} failed the previous run, and this run did not find it again.`
    : `This report has no finding ${id}. The link may be from another run.`;
  missing.hidden = false;
  scrollTo(0, 0);
}

// From the address to the page.
function follow() {
  const [place, ...query] = location.hash.slice(1).split("&");
  const finding = findings.find(({ id }) => id === place) ?? null;
  choose(new URLSearchParams(query.join("&")));
  if (named && named !== finding) named.open = false;
  named = finding;
  missing.hidden = true;
  if (finding) {
    if (finding.hidden) {
      choose(new URLSearchParams());
      record("replaceState");
    }
    finding.open = true;
    finding.querySelector("summary").focus();
    finding.scrollIntoView();
  } else if (place.startsWith("finding-")) explainAbsence(place);
  else if (query.length) {
    const section = document.getElementById(place);
    section?.querySelector("h2")?.focus();
    section?.scrollIntoView();
  }
}

// Filters change the height of the page, so the browser's own memory of a position would mislead.
function returnToLink() {
  const link = links[history.state?.left];
  link?.focus();
  link?.scrollIntoView({ block: "center" });
}

// From the page to the address.
function record(how = "pushState") {
  if (named?.hidden) named = null;
  const hash = `#${[named?.id ?? "findings", String(new URLSearchParams(chosen()))].filter(Boolean).join("&")}`;
  if (hash !== location.hash) history[how](null, "", hash);
  missing.hidden = true;
}

// It is called before the browser opens or closes the finding.
function toggling(finding) {
  const others = findings.filter((other) => other !== finding && other.open && !other.hidden);
  if (!finding.open) named = finding;
  else if (named === finding) named = others[0] ?? null;
  record();
}

if (form) {
  let typing = false; // A run of keystrokes is one step for Back.
  form.hidden = false;
  form.addEventListener("input", ({ target }) => {
    filter();
    record(typing && target.name === "text" ? "replaceState" : "pushState");
    typing = target.name === "text";
  });
  form.addEventListener("focusout", () => (typing = false));
  addEventListener("hashchange", () => (typing = false));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    choose(new URLSearchParams());
    record();
  });
  for (const link of document.querySelectorAll("[data-filter]")) link.hash += `&${link.dataset.filter}`;
  document.addEventListener("click", ({ target }) => {
    const summary = target.closest(".finding > summary");
    if (summary) toggling(summary.parentElement);
    const link = links.find((it) => it.contains(target));
    if (link?.hash === location.hash) follow();
    else if (link) history.replaceState({ left: links.indexOf(link) }, "");
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.text.focus();
  });
}
// The first failure is open from the start, which would mislead whoever was sent another.
if (location.hash.startsWith("#finding-")) for (const finding of findings) finding.open = false;
addEventListener("hashchange", () => {
  follow();
  setTimeout(returnToLink); // The browser restores its position first.
});
follow();
