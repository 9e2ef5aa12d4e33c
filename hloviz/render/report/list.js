"use strict";
// The report's data, and the list of passes and steps with its search and filters.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const FINDINGS = ["differs", "inexact"];
const number = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Children that are strings become text, and never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const runOf = (step) => DATA.runs.findLast((run) => run.first <= step);
const STEPS = DATA.steps.map(([step, rule, status, bookkeeping, chunk], index) => ({
  number: step, rule, status, bookkeeping, chunk, run: runOf(step), touched: DATA.touched[index],
}));
const STEP_BY_NUMBER = new Map(STEPS.map((step) => [step.number, step]));

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

function tally(steps) {
  const groups = grouped(steps, (step) => step.status);
  return Object.keys(DATA.signs).filter((s) => groups.has(s)).map((s) => [s, groups.get(s).length]);
}

// The numbers of the terms that a query means. `add.3` is not `add.30`, nor line 12 line 120.
function matchingTerms(query) {
  const lines = new Set(DATA.sourceTerms);
  const where = (test) => new Set(DATA.terms.flatMap((term, i) => (test(term, i) ? [i] : [])));
  if (/:\d+$/.test(query)) {
    const slashed = (path) => `/${path.replaceAll("\\", "/").replace(/^\.?\//, "")}`;
    const ending = query.startsWith(":") ? query : slashed(query);
    return [where((term, i) => lines.has(i) && slashed(term).endsWith(ending)), true];
  }
  const exact = where((term) => term === query);
  if (exact.size) return [exact, true];
  return [where((term) => term.toLowerCase().includes(query.toLowerCase())), false];
}

// For each step that matches, what it did to the match: `made add.3`.
function search(query) {
  const [terms, isExact] = matchingTerms(query);
  const found = new Map();
  for (const step of STEPS) {
    const deeds = DATA.roles.flatMap((role, i) => {
      const hits = step.touched[i].filter((term) => terms.has(term));
      const name = hits.length && DATA.terms[hits[0]].split(/[\\/]/).pop();
      return hits.length ? [isExact ? role : `${role} ${name}${hits[1] ? ", …" : ""}`] : [];
    });
    const words = [step.rule, step.run.label].map((text) => text.toLowerCase());
    const isNamed = isExact ? step.run.label === query : words.some((text) => text.includes(query.toLowerCase()));
    if (deeds.length || isNamed || String(step.number) === query) found.set(step, deeds.join(", "));
  }
  return found;
}

const list = {
  verdicts: new Set(), // those chosen; none means all
  shown: STEPS, // the steps that pass the search and the filters
  deeds: new Map(),
  folders: new Map(), // by run: its element, and a function that fills it with rows
  current: null,

  start() {
    byId("title").textContent = DATA.title;
    const held = STEPS.length < DATA.total ? `${number(STEPS.length)} of ` : "";
    const counts = tally(STEPS).map(([status, count]) => `${number(count)} ${status}`).join(", ");
    byId("summary").textContent = held + counted(DATA.total, "step") + (counts && `: ${counts}`);
    const totals = new Map(tally(STEPS));
    for (const status of totals.size ? Object.keys(DATA.signs) : []) {
      const label = `${DATA.signs[status]} ${status} ${number(totals.get(status) ?? 0)}`;
      const title = `Show only the steps that are ${status}`;
      const chip = element("button", { id: `only-${status}`, className: status, title }, label);
      chip.onclick = () => this.toggle(status);
      byId("filters").append(chip);
    }
    byId("tidy").hidden = !STEPS.some((step) => step.bookkeeping);
    byId("search").oninput = byId("hide-bookkeeping").onchange = () => this.refresh();
    this.refresh();
  },

  toggle(status) {
    if (!this.verdicts.delete(status)) this.verdicts.add(status);
    this.refresh();
  },

  refresh() {
    const query = byId("search").value.trim().replace(/^%/, "");
    const hidesBookkeeping = byId("hide-bookkeeping").checked;
    this.deeds = query ? search(query) : new Map();
    this.shown = STEPS.filter(
      (step) =>
        (!query || this.deeds.has(step)) &&
        (!this.verdicts.size || this.verdicts.has(step.status)) &&
        !(hidesBookkeeping && step.bookkeeping),
    );
    for (const chip of byId("filters").children) {
      chip.setAttribute("aria-pressed", this.verdicts.has(chip.className));
    }
    const isNarrowed = Boolean(query || this.verdicts.size);
    const count = this.shown.length;
    const matches = count ? `${counted(count, "step")} ${count === 1 ? "matches" : "match"}` : "No step matches";
    byId("matches").textContent = isNarrowed || hidesBookkeeping ? matches + (DATA.cut && " in this report") : "";
    this.folders.clear();
    const groups = grouped(this.shown, (step) => step.run);
    const held = new Set(STEPS.map((step) => step.run));
    const rows = DATA.runs.flatMap((run) => {
      if (groups.has(run)) return [this.folder(run, groups.get(run), isNarrowed)];
      return isNarrowed || held.has(run) ? [] : [this.absent(run)];
    });
    byId("passes").replaceChildren(...rows);
    this.mark(this.current);
  },

  folder(run, steps, isOpen) {
    const marks = tally(steps)
      .filter(([status]) => status !== "same")
      .map(([status, count]) =>
        element("b", { className: status, title: `${count} ${status}` }, `${DATA.signs[status]}${number(count)}`),
      );
    const size = number(steps.length) + (steps.length < run.count ? `/${number(run.count)}` : "");
    const title = [run.label, run.pipeline, counted(run.count, "step")].filter(Boolean).join("\n");
    const summary = element("summary", { title }, element("span", {}, run.label), ...marks, element("small", {}, size));
    const folder = element("details", { className: "pass", open: isOpen }, summary);
    const fill = () => {
      if (folder.children.length === 1) steps.forEach((step) => folder.append(this.row(step)));
    };
    summary.onclick = folder.ontoggle = fill;
    if (isOpen) fill();
    this.folders.set(run, { folder, fill });
    return folder;
  },

  absent(run) {
    const title = `${run.label}: ${counted(run.count, "step")}, not in this report`;
    return element("p", { className: "absent", title }, element("span", {}, run.label), element("small", {}, "left out"));
  },

  row(step) {
    const deed = this.deeds.get(step);
    const title = [`${step.number} · ${step.rule}`, deed, step.status, step.bookkeeping && "bookkeeping"];
    const row = element(
      "a",
      { href: `#step-${step.number}`, className: step.status, title: title.filter(Boolean).join("\n") },
      element("small", {}, String(step.number)),
      element("span", {}, deed && element("em", {}, `${deed} `), step.rule),
      step.status && element("b", {}, DATA.signs[step.status]),
    );
    row.classList.toggle("bookkeeping", Boolean(step.bookkeeping));
    return row;
  },

  // Points out the step on show, and opens its pass.
  mark(step) {
    this.current = step;
    byId("passes").querySelector("[aria-current]")?.removeAttribute("aria-current");
    const { folder, fill } = this.folders.get(step?.run) ?? {};
    if (!folder || !this.shown.includes(step)) return;
    fill();
    folder.open = true;
    const row = folder.querySelector(`a[href="#step-${step.number}"]`);
    row.setAttribute("aria-current", "step");
    row.scrollIntoView({ block: "nearest" });
  },
};
