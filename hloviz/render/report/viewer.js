// The two sides of a step's picture. They have one scale and one position, so they move together.

const LEGIBLE = 0.75; // a picture opens at least this large, and scrolls if it must
const NARROWEST = 280; // a side any narrower would not hold a card
const SCROLLBAR = 18;
const CAPTION = 26;
const SVG = "http://www.w3.org/2000/svg";

const viewer = {
  root: null,
  panes: [],
  cards: [], // each with its element, and its row of the diff
  size: [1, 1],
  change: [0, 0], // the middle of what changed
  focus: [0, 0], // the point of the picture that it opens on, and that `+` zooms to
  scale: 1,
  smallest: 0.05,
  opening: 1, // the scale that it opened at
  least: LEGIBLE, // the smallest scale to arrange it at
  isPanned: false, // once the reader has moved it, zooming keeps to what they look at

  get isZoomed() {
    return this.isShown && this.scale > this.opening * 1.01;
  },

  get isShown() {
    return Boolean(this.root?.isConnected && this.panes.length);
  },

  make({ sides, size, change, pieces }, rows) {
    Object.assign(this, { size, change, panes: [], cards: [] });
    const figures = sides.map(([title, placed]) => {
      const caption = element("figcaption", { title }, placed.length ? title : `${title}: none of this exists`);
      if (!placed.length) return element("figure", { className: "empty" }, caption);
      const pane = element("div", { className: "pane", tabIndex: 0 }, this.draw(title, placed, pieces, rows));
      this.listen(pane);
      this.panes.push(pane);
      return element("figure", {}, caption, pane);
    });
    this.root = element("div", { className: "picture" }, ...figures);
    return this.root;
  },

  // A card comes blank, with its lines as pieces of their own. Its tooltip is its row of the diff.
  draw(title, placed, pieces, rows) {
    const svg = document.createElementNS(SVG, "svg");
    svg.setAttribute("viewBox", `0 0 ${this.size.join(" ")}`);
    svg.setAttribute("role", "img");
    svg.setAttribute("aria-label", title);
    svg.innerHTML = placed.map(([piece, x, y]) => `<g transform="translate(${x} ${y})">${pieces[piece]}</g>`).join("");
    [...svg.children].forEach(({ firstElementChild: card }, place) => {
      const [, x, y, number, ...lines] = placed[place];
      const row = rows[number];
      if (!row) return;
      card.insertAdjacentHTML("beforeend", lines.map((piece) => pieces[piece]).join(""));
      const textContent = row.textContent.slice("+ ".length);
      card.prepend(Object.assign(document.createElementNS(SVG, "title"), { textContent }));
      card.dataset.name = row.dataset.name;
      const { width, height } = card.querySelector("rect");
      this.cards.push({ card, row, centre: [x + width.baseVal.value / 2, y + height.baseVal.value / 2] });
    });
    return svg;
  },

  // Marks the cards of these rows, and opens on the first, or else on the change. Returns that card.
  open(rows) {
    if (!this.isShown) return null;
    for (const { card, row } of this.cards) card.classList.toggle("found", rows.includes(row));
    const first = rows.map((wanted) => this.cards.find(({ row }) => row === wanted)).find(Boolean);
    this.focus = first?.centre ?? this.change;
    this.arrange(LEGIBLE);
    this.opening = this.scale;
    return first?.card;
  },

  fit() {
    if (this.isShown) this.arrange(0);
  },

  // After the window has changed its size.
  refresh() {
    if (!this.isShown || this.isZoomed) return;
    this.arrange(this.least);
    if (this.least) this.opening = this.scale;
  },

  listen(pane) {
    let last = null;
    pane.onscroll = () => {
      if (this.panes.includes(pane) && !this.isAt(pane, this.position)) {
        this.isPanned = true;
        this.scrollTo(pane.scrollLeft, pane.scrollTop);
      }
    };
    pane.onpointerdown = (event) => {
      const { left, top } = pane.getBoundingClientRect();
      const isOnScrollbar = event.clientX - left >= pane.clientWidth || event.clientY - top >= pane.clientHeight;
      if (event.button || event.pointerType === "touch" || isOnScrollbar) return;
      last = event;
      pane.setPointerCapture(event.pointerId); // so that the drag goes on outside the picture
    };
    pane.onpointermove = (event) => {
      if (!last) return;
      this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
      last = event;
    };
    pane.onpointerup = pane.onpointercancel = () => (last = null);
    const onWheel = (event) => {
      if (!(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      const { left, top } = pane.getBoundingClientRect();
      this.isPanned = true;
      this.zoom(Math.exp(-event.deltaY / 400), [event.clientX - left, event.clientY - top]);
    };
    pane.addEventListener("wheel", onWheel, { passive: false });
  },

  position: [0, 0],

  isAt(pane, [left, top]) {
    return Math.abs(pane.scrollLeft - left) < 1.5 && Math.abs(pane.scrollTop - top) < 1.5;
  },

  scrollTo(left, top) {
    for (const pane of this.panes) {
      if (!this.isAt(pane, [left, top])) pane.scrollTo(left, top);
    }
    this.position = [this.panes[0].scrollLeft, this.panes[0].scrollTop];
  },

  // Returns whether it moved.
  pan(x, y) {
    if (!this.isShown) return false;
    const [left, top] = this.position;
    this.panes[0].scrollTo(left + x, top + y);
    this.scrollTo(this.panes[0].scrollLeft, this.panes[0].scrollTop);
    const hasMoved = this.position[0] !== left || this.position[1] !== top;
    this.isPanned ||= hasMoved;
    return hasMoved;
  },

  // Puts the sides abreast, or one below the other where that shows more of them, or larger.
  arrange(least) {
    const [width, height] = this.size;
    const count = this.panes.length;
    const across = this.root.clientWidth;
    const down = Math.max(240, byId("content").clientHeight * 0.72);
    const options = [
      { isStacked: false, room: [across / count - SCROLLBAR, down - CAPTION] },
      { isStacked: true, room: [across - SCROLLBAR, down / count - CAPTION] },
    ].map(({ isStacked, room }) => {
      const scale = Math.max(least, Math.min(1, room[0] / width, room[1] / height));
      const seen = Math.min(1, room[0] / (width * scale)) * Math.min(1, room[1] / (height * scale));
      return { isStacked, room, scale, merit: scale * seen };
    });
    const [abreast, stacked] = options;
    const isCramped = count < 2 || abreast.room[0] < Math.min(NARROWEST, width * abreast.scale);
    const best = isCramped || stacked.merit > abreast.merit * 1.1 ? stacked : abreast;
    this.root.classList.toggle("stacked", best.isStacked);
    for (const pane of this.panes) pane.style.maxHeight = `${best.room[1] + 2}px`;
    Object.assign(this, { least, isPanned: false, smallest: Math.min(0.05, best.scale) });
    this.show(best.scale, this.focus);
  },

  // Keeps the point of the picture that is at `anchor` in its pane where it is.
  zoom(factor, anchor) {
    if (!this.isShown) return;
    const pane = this.panes[0];
    const at = anchor ?? [pane.clientWidth / 2, pane.clientHeight / 2];
    const [frame, picture] = [pane, pane.firstElementChild].map((each) => each.getBoundingClientRect());
    const point = [frame.left + at[0] - picture.left, frame.top + at[1] - picture.top];
    const kept = this.isPanned ? point.map((each) => each / this.scale) : this.focus;
    this.show(this.scale * factor, kept, anchor);
    if (!anchor) this.root.scrollIntoView({ block: "nearest" });
  },

  show(scale, [x, y], anchor) {
    this.scale = Math.min(8, Math.max(this.smallest, scale));
    for (const { firstElementChild: svg } of this.panes) {
      svg.style.width = `${this.size[0] * this.scale}px`;
      svg.style.height = `${this.size[1] * this.scale}px`;
    }
    const [left, top] = anchor ?? [this.panes[0].clientWidth / 2, this.panes[0].clientHeight / 2];
    this.scrollTo(x * this.scale - left, y * this.scale - top);
  },
};
