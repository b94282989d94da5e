// Text from the run reaches the page only through `textContent`.

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, text = "", parent = null) {
  const made = document.createElement(tag);
  made.textContent = text;
  parent?.append(made);
  return made;
}

function setUpFlame(flame) {
  const about = document.getElementById("flame-about");
  const buttons = all("button", flame);
  const zoom = (frame) => {
    for (const other of all(".zoomed", flame)) other.classList.remove("zoomed");
    for (; frame; frame = frame.parentElement.closest(".frame")) frame.classList.add("zoomed");
  };
  const visible = (frame) => (frame?.offsetParent ? frame : null);
  // One tab stop for the whole view; the arrow keys move within it.
  for (const button of buttons) {
    const frame = button.parentElement;
    const tell = () => (about.textContent = `${button.textContent}: ${button.dataset.about}`);
    button.tabIndex = button === buttons[0] ? 0 : -1;
    button.addEventListener("mouseenter", tell);
    button.addEventListener("focus", tell);
    button.addEventListener("click", () => zoom(frame));
    button.addEventListener("keydown", (event) => {
      const moves = {
        ArrowLeft: () => visible(frame.previousElementSibling),
        ArrowRight: () => visible(frame.nextElementSibling),
        ArrowUp: () => frame.parentElement.closest(".frame"),
        ArrowDown: () => all(".frame", frame).find(visible),
        Escape: () => zoom(null),
      };
      if (!(event.key in moves)) return;
      event.preventDefault();
      moves[event.key]()?.firstElementChild.focus();
    });
  }
}

function setUpLinks() {
  for (const section of all("[data-name]")) {
    element("a", section.dataset.name, document.querySelector("nav")).href = `#${section.id}`;
  }
  // In a notebook's frame, following a link would load the notebook itself.
  document.addEventListener("click", (event) => {
    const target = document.getElementById(event.target.closest("a")?.getAttribute("href").slice(1));
    if (!target) return;
    if (window.parent !== window) event.preventDefault();
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    window.scrollBy(0, target.getBoundingClientRect().top - 12);
  });
}

function setUpTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const choose = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    button.setAttribute("aria-label", `Switch to the ${button.textContent.toLowerCase()} theme`);
  };
  button.hidden = false;
  button.addEventListener("click", () => choose(root.dataset.theme !== "dark"));
  system.addEventListener("change", () => choose(system.matches));
  choose(system.matches);
}

setUpLinks();
setUpTheme();
all(".flame").forEach(setUpFlame);
for (const figure of all(".chart")) new Chart(figure);
root.dataset.drawn = "";
