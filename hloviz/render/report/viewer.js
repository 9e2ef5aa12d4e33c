// The two sides of a step's picture. They have one scale and one position, so they move together.

const SMALLEST_FIT = 0.5; // a tall picture scrolls rather than shrink past reading
const SCROLLBAR = 18;
const CAPTION = 26;

const viewer = {
  root: null,
  panes: [],
  size: [1, 1],
  change: [0, 0], // the point of the picture that `+` zooms to
  scale: 1,
  fitted: 1,
  isPanned: false, // once the reader has moved it, zooming keeps to what they look at

  get isZoomed() {
    return this.isShown && this.scale > this.fitted * 1.01;
  },

  get isShown() {
    return Boolean(this.root?.isConnected && this.panes.length);
  },

  // The SVG is markup that hloviz wrote, with all of the user's text escaped.
  make({ sides, size, change }) {
    Object.assign(this, { size, change, panes: [] });
    const figures = sides.map(({ title, svg }) => {
      const caption = element("figcaption", { title }, svg ? title : `${title}: none of this exists`);
      if (!svg) return element("figure", { className: "empty" }, caption);
      const pane = element("div", { className: "pane", tabIndex: 0, innerHTML: svg });
      this.listen(pane);
      this.panes.push(pane);
      return element("figure", {}, caption, pane);
    });
    this.root = element("div", { className: "picture" }, ...figures);
    return this.root;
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

  // Puts the sides abreast, or one below the other where that shows them larger.
  fit() {
    if (!this.isShown) return;
    const [width, height] = this.size;
    const count = this.panes.length;
    const across = this.root.clientWidth;
    const down = Math.max(240, byId("content").clientHeight * 0.72);
    const options = [
      { isStacked: false, room: [across / count - SCROLLBAR, down - CAPTION] },
      { isStacked: true, room: [across - SCROLLBAR, down / count - CAPTION] },
    ].map(({ isStacked, room }) => {
      const scale = Math.min(1, room[0] / width, Math.max(SMALLEST_FIT, room[1] / height));
      return { isStacked, room, scale, merit: scale + Math.min(scale, room[1] / height) };
    });
    const best = options[count < 2 || options[1].merit > options[0].merit * 1.1 ? 1 : 0];
    this.root.classList.toggle("stacked", best.isStacked);
    for (const pane of this.panes) pane.style.maxHeight = `${best.room[1] + 2}px`;
    this.isPanned = false;
    this.fitted = best.scale;
    this.show(best.scale, this.change);
  },

  // Keeps the point of the picture that is at `anchor` in its pane where it is.
  zoom(factor, anchor) {
    if (!this.isShown) return;
    const pane = this.panes[0];
    const at = anchor ?? [pane.clientWidth / 2, pane.clientHeight / 2];
    const [frame, picture] = [pane, pane.firstElementChild].map((each) => each.getBoundingClientRect());
    const point = [frame.left + at[0] - picture.left, frame.top + at[1] - picture.top];
    const kept = this.isPanned ? point.map((each) => each / this.scale) : this.change;
    this.show(this.scale * factor, kept, anchor);
    if (!anchor) this.root.scrollIntoView({ block: "nearest" });
  },

  show(scale, [x, y], anchor) {
    this.scale = Math.min(8, Math.max(Math.min(0.05, this.fitted), scale));
    for (const { firstElementChild: svg } of this.panes) {
      svg.style.width = `${this.size[0] * this.scale}px`;
      svg.style.height = `${this.size[1] * this.scale}px`;
    }
    const [left, top] = anchor ?? [this.panes[0].clientWidth / 2, this.panes[0].clientHeight / 2];
    this.scrollTo(x * this.scale - left, y * this.scale - top);
  },
};
