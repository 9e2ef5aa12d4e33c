"use strict";

const ZOOM_STEP = 1.25;
const SMALLEST_FIT = 0.5; // a tall picture scrolls rather than shrink past reading
const links = [...document.querySelectorAll("nav a")];
let current = null; // the link of the step on show
let scale = 1;

const sectionOf = (link) => document.getElementById(link.hash.slice(1));
const frame = () => sectionOf(current).querySelector(".picture");

function show() {
  if (current) {
    current.removeAttribute("aria-current");
    sectionOf(current).classList.remove("shown");
  }
  current = links.find((link) => link.hash === location.hash) ?? links[0];
  current.setAttribute("aria-current", "step");
  current.closest("details").open = true;
  current.scrollIntoView({ block: "nearest" });
  sectionOf(current).classList.add("shown");
  fit();
}

function go(link) {
  if (!link) return;
  location.hash = link.hash;
  show(); // at once: hashchange comes too late for a key that is held down
}

function moveStep(by) {
  go(links[links.indexOf(current) + by]);
}

function movePass(by) {
  const passes = [...document.querySelectorAll(".pass")];
  go(passes[passes.indexOf(current.closest(".pass")) + by]?.querySelector("a"));
}

function nextFinding() {
  const after = links.indexOf(current) + 1;
  const inTurn = [...links.slice(after), ...links.slice(0, after)];
  go(inTurn.find((link) => link.matches(".differs, .inexact")));
}

function setScale(wanted) {
  const svg = frame().querySelector("svg");
  const { width, height } = svg.viewBox.baseVal;
  scale = Math.min(8, Math.max(0.02, wanted));
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
}

function fit() {
  const { width, height } = frame().querySelector("svg").viewBox.baseVal;
  const room = parseFloat(getComputedStyle(frame()).maxHeight) - 4;
  const scrollbar = 20;
  const across = (frame().offsetWidth - scrollbar) / width;
  setScale(Math.min(1, across, Math.max(SMALLEST_FIT, room / height)));
}

// Keeps the point (x, y) of the frame where it is.
function zoom(factor, x = frame().clientWidth / 2, y = frame().clientHeight / 2) {
  const [was, left, top] = [scale, frame().scrollLeft, frame().scrollTop];
  setScale(scale * factor);
  frame().scrollTo(((left + x) * scale) / was - x, ((top + y) * scale) / was - y);
}

const ACTIONS = [
  { keys: ["ArrowRight", "ArrowDown", "n", "j"], button: "next", run: () => moveStep(1) },
  { keys: ["ArrowLeft", "ArrowUp", "p", "k"], button: "previous", run: () => moveStep(-1) },
  { keys: ["N"], run: () => movePass(1) },
  { keys: ["P"], run: () => movePass(-1) },
  { keys: ["f"], run: nextFinding },
  { keys: ["+", "="], button: "zoom-in", run: () => zoom(ZOOM_STEP) },
  { keys: ["-"], button: "zoom-out", run: () => zoom(1 / ZOOM_STEP) },
  { keys: ["0"], button: "zoom-fit", run: fit },
];

function onKey(event) {
  const action = ACTIONS.find(({ keys }) => keys.includes(event.key));
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action.run();
}

function onWheel(event) {
  if (!(event.ctrlKey || event.metaKey) || !frame().contains(event.target)) return;
  event.preventDefault();
  const { left, top } = frame().getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
}

function onDrag(event) {
  if (event.buttons === 1 && frame().querySelector("svg").contains(event.target)) {
    frame().scrollBy(-event.movementX, -event.movementY);
  }
}

if (links.length) {
  for (const { button, run } of ACTIONS) {
    document.getElementById(button)?.addEventListener("click", run);
  }
  addEventListener("hashchange", () => location.hash === current.hash || show());
  addEventListener("keydown", onKey);
  addEventListener("wheel", onWheel, { passive: false });
  addEventListener("mousemove", onDrag);
  show();
}
