const buttons = [...document.querySelectorAll("nav button")];
const sections = [...document.querySelectorAll("main section")];
let origin = null;

// Lines that come from one op of the input share its `data-origin`, in every stage.
function markOrigin(clickedPane) {
  for (const pane of document.querySelectorAll("section:not([hidden]) .code")) {
    for (const line of pane.children) {
      line.classList.toggle("chosen", origin !== null && line.dataset.origin === origin);
    }
    const first = pane.querySelector(".chosen");
    if (first && pane !== clickedPane) pane.scrollTop = first.offsetTop - pane.clientHeight / 3;
    pane.previousElementSibling.lastElementChild.textContent = origin !== null && !first ? " (nothing of the selected op is here)" : "";
  }
}

function showStage(index) {
  buttons.forEach((button, each) => button.setAttribute("aria-current", each === index));
  sections.forEach((section, each) => (section.hidden = each !== index));
  markOrigin(null);
}

buttons.forEach((button, index) => button.addEventListener("click", () => showStage(index)));
document.querySelector("main").addEventListener("click", (event) => {
  const line = event.target.closest(".line");
  if (!line) return;
  origin = line.dataset.origin === origin ? null : (line.dataset.origin ?? null);
  markOrigin(line.parentElement);
});
showStage(Number(document.body.dataset.firstStage));
