
// A phone shows no scroll bar, so whatever has columns out of sight says so.

function hint(region) {
  const beyond = region.scrollWidth - region.clientWidth;
  region.classList.toggle("more", beyond - region.scrollLeft > 2);
  if (!region.matches("[role=region]")) return;
  if (!region.previousElementSibling?.matches(".hint")) {
    region.insertAdjacentHTML("beforebegin", '<p class="hint">Scroll sideways for more columns →</p>');
  }
  region.previousElementSibling.hidden = beyond <= 2;
}

// The cell that fails is the one to see, however narrow the screen is.
function showFailure(region) {
  const cell = region.querySelector(".cell.failed");
  const beyond = cell && cell.getBoundingClientRect().right - region.getBoundingClientRect().right;
  if (beyond > 0) region.scrollLeft += beyond + 48;
}

const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => hint(target)));
for (const region of document.querySelectorAll(".scrolls")) {
  showFailure(region);
  resizes.observe(region);
  region.addEventListener("scroll", () => hint(region), { passive: true });
}
