// Draws a chart of chart.py as SVG. Colours are the style sheet's variables, so they follow the theme.

const SYMBOLS = {
  circle: "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
  square: "m-3.5-3.5h7v7h-7z",
  diamond: "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
  "triangle-down": "m-4.5-3.5h9l-4.5 8z",
};
const STRIP_HEIGHT = 11;
const LEAST_DRAG = 8;

const suffix = (unit) => (unit === "%" ? unit : ` ${unit}`);
const rounded = (value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits });
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function shape(tag, attributes, parent, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  parent.append(made);
  return made;
}

// At most so many round values between two others.
function ticks([from, to], most, leastApart = 0) {
  const wanted = Math.max((to - from) / Math.max(1, most), leastApart, 1e-12);
  const power = 10 ** Math.floor(Math.log10(wanted));
  const apart = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= wanted);
  const first = Math.ceil(from / apart);
  return Array.from({ length: Math.floor(to / apart + 1e-9) - first + 1 }, (_, i) => (first + i) * apart + 0);
}

function nearest(values, wanted) {
  return values.reduce((best, value, i) => (Math.abs(value - wanted) < Math.abs(values[best] - wanted) ? i : best), 0);
}

class Chart {
  constructor(figure) {
    Object.assign(this, JSON.parse(figure.dataset.chart));
    this.plot = figure.querySelector(".plot");
    this.tip = figure.querySelector(".tip");
    this.cursor = element("div", "", figure);
    this.cursor.className = "cursor";
    this.isLane = figure.classList.contains("lane");
    this.byStep = this.x_title === "step";
    this.style = this.series[0].style ?? "bar";
    this.middles = this.series[0].x ?? this.edges.slice(1).map((edge, i) => (edge + this.edges[i]) / 2);
    this.strips = this.marks.filter((marks) => marks.symbol !== "rule");
    this.xSuffix = suffix(this.x_title.match(/\((.*)\)/)?.[1] ?? "");
    this.zoom = this.dragFrom = null;
    this.at = -1;
    if (this.style === "heat") this.plot.style.height = `${44 + Math.max(80, 15 * this.series.length)}px`;
    this.plot.addEventListener("keydown", (event) => this.press(event));
    this.plot.addEventListener("pointermove", (event) => this.point(event));
    this.plot.addEventListener("pointerdown", (event) => this.beginDrag(event));
    this.plot.addEventListener("pointerup", (event) => this.endDrag(event));
    this.plot.addEventListener("dblclick", () => this.zoomTo(null));
    for (const leaving of ["mouseleave", "blur"]) this.plot.addEventListener(leaving, () => this.show(-1));
    this.draw();
    new ResizeObserver(() => this.plot.clientWidth !== this.drawnWidth && this.draw()).observe(this.plot);
  }

  get range() {
    const [from, to] = this.zoom ?? [this.edges[0], this.edges.at(-1)];
    return [from, to > from ? to : from + 1];
  }

  // A zoomed chart of columns is scaled to those that are in view.
  get valueRange() {
    if (this.top && (!this.zoom || this.unit === "%")) return [0, this.top];
    const [from, to] = this.range;
    const totals = () =>
      this.middles.map((_, i) =>
        this.edges[i + 1] > from && this.edges[i] < to ? this.series.reduce((sum, { y }) => sum + y[i], 0) : 0,
      );
    const values = this.style === "line" ? this.series.flatMap(({ y }) => y.map(Number)) : totals();
    const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
    return [1.05 * least, least < most ? 1.05 * most : 1];
  }

  // From a value to pixels within the plotted area, and back.
  x(value) {
    const [from, to] = this.range;
    return (this.area.width * (value - from)) / (to - from);
  }

  valueAt(pixels) {
    const [from, to] = this.range;
    return from + ((to - from) * pixels) / this.area.width;
  }

  pixelsAt(event) {
    return event.clientX - this.plot.getBoundingClientRect().left - this.area.left;
  }

  draw() {
    const [width, height] = [this.plot.clientWidth, this.plot.clientHeight];
    const longestName = Math.max(...this.series.map(({ name }) => name.length));
    const left = this.style === "heat" ? clamp(12 + 6.5 * longestName, 60, width / 2) : 60;
    this.area = { left, top: 10, width: Math.max(1, width - left - 10), height: height - (this.byStep ? 46 : 34) };
    this.drawnWidth = width;
    // The same element stays under the pointer, or the second click of two would meet another.
    const whole = this.plot.firstElementChild ?? shape("svg", { "aria-hidden": true }, this.plot);
    whole.replaceChildren();
    const axes = shape("g", { class: "axes", transform: `translate(${left} ${this.area.top})` }, whole);
    const frame = { x: left, y: this.area.top, width: this.area.width, height: this.area.height };
    const inside = shape("svg", frame, whole); // which cuts off what lies beyond it
    this.drawTimeAxis(axes);
    if (this.style === "heat") this.drawRows(axes, inside);
    else this.drawSeries(axes, inside);
    this.drawMarks(inside);
    this.selection = shape("rect", { class: "selection", height: this.area.height, width: 0 }, inside);
  }

  drawTimeAxis(axes) {
    const { width, height } = this.area;
    for (const value of ticks(this.range, width / 75, +this.byStep)) {
      const label = rounded(value, 10) + (this.byStep ? "" : this.xSuffix);
      const anchor = this.x(value) > width - 3 * label.length + 10 ? "end" : "middle";
      shape("text", { x: this.x(value), y: height + 16, "text-anchor": anchor }, axes, label);
    }
    if (this.byStep) shape("text", { x: width / 2, y: height + 32, "text-anchor": "middle" }, axes, "step");
  }

  drawRows(axes, inside) {
    const height = this.area.height / this.series.length;
    const strongest = Math.max(25, ...this.series.map(({ y }) => Math.max(...y)));
    const cells = shape("g", { class: "bars" }, inside);
    this.series.forEach(({ name, y }, row) => {
      shape("text", { x: -6, y: (row + 0.5) * height + 4, "text-anchor": "end" }, axes, name);
      const byStrength = new Map();
      y.forEach((value, i) => {
        const strength = Math.round((100 * value) / strongest);
        const cell = `M${this.x(this.edges[i])} ${row * height}H${this.x(this.edges[i + 1])}v${height - 1}H${this.x(this.edges[i])}z`;
        if (value !== null) byStrength.set(strength, (byStrength.get(strength) ?? "") + cell);
      });
      for (const [strength, d] of byStrength) {
        shape("path", { d, style: `fill:color-mix(in srgb, var(--cause) ${strength}%, var(--sunken))` }, cells);
      }
    });
  }

  drawSeries(axes, inside) {
    const [least, most] = this.valueRange;
    const room = this.area.height - 1.3 * STRIP_HEIGHT * this.strips.length;
    const y = (value) => this.area.height - (room * (clamp(value, least, most) - least)) / (most - least);
    for (const value of this.isLane && this.top ? [0, this.top] : ticks([least, most], room / 30)) {
      shape("path", { d: `M0 ${Math.round(y(value)) + 0.5}h${this.area.width}` }, axes);
      shape("text", { x: -6, y: y(value) + 4, "text-anchor": "end" }, axes, rounded(value, 6) + suffix(this.unit));
    }
    const group = shape("g", { class: `${this.style}s` }, inside);
    const below = this.middles.map(() => 0);
    for (const series of this.series) {
      const d = this.style === "line" ? this.line(series, y) : this.columns(series, y, below);
      shape("path", { d, class: series.colour === "before" ? "wide" : "", style: `--c:var(--${series.colour})` }, group);
    }
  }

  line({ x, y: values }, y) {
    const move = (i) => (i && values[i - 1] !== null ? "L" : "M");
    return values.map((value, i) => (value === null ? "" : `${move(i)}${this.x(x[i])} ${y(value)}`)).join("");
  }

  columns({ y: values }, y, below) {
    const inset = this.byStep && this.middles.length <= 60 ? 0.08 : 0;
    const column = (value, i) => {
      const [left, right] = [this.x(this.edges[i]), this.x(this.edges[i + 1])];
      const gap = inset * (right - left);
      return `M${left + gap} ${y(below[i])}V${y((below[i] += value))}H${right - gap}V${y(below[i] - value)}z`;
    };
    return values.map((value, i) => (value > 0 ? column(value, i) : "")).join("");
  }

  drawMarks(inside) {
    for (const marks of this.marks) {
      const top = STRIP_HEIGHT * (this.strips.length - this.strips.indexOf(marks) - 0.5);
      const tail = marks.symbol === "rule" ? ` 0v${this.area.height}` : ` ${top}${SYMBOLS[marks.symbol]}`;
      const d = marks.x.map((value) => `M${this.x(value)}${tail}`).join("");
      shape("path", { d, class: marks.symbol === "rule" ? "rules" : "marks", style: `--c:var(--${marks.colour})` }, inside);
    }
  }

  beginDrag(event) {
    this.point(event);
    if (event.pointerType === "touch" || event.button) return; // a finger must scroll the page
    this.dragFrom = clamp(this.pixelsAt(event), 0, this.area.width);
    this.plot.setPointerCapture(event.pointerId);
  }

  dragged(event) {
    return [this.dragFrom, clamp(this.pixelsAt(event), 0, this.area.width)].sort((a, b) => a - b);
  }

  endDrag(event) {
    if (this.dragFrom === null) return;
    const [left, right] = this.dragged(event);
    this.dragFrom = null;
    this.selection.setAttribute("width", 0);
    if (right - left >= LEAST_DRAG) this.zoomTo([this.valueAt(left), this.valueAt(right)]);
  }

  zoomTo(range) {
    this.zoom = range;
    this.show(-1);
    this.draw();
  }

  point(event) {
    if (this.dragFrom !== null) {
      const [left, right] = this.dragged(event);
      this.selection.setAttribute("x", left);
      this.selection.setAttribute("width", right - left);
    }
    const at = this.pixelsAt(event);
    this.show(at < 0 || at > this.area.width ? -1 : nearest(this.middles, this.valueAt(at)));
  }

  press(event) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
    if (event.key === "Escape") this.zoomTo(null);
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.show(clamp(this.at + moves[event.key], 0, this.middles.length - 1));
  }

  show(column) {
    if (column === this.at) return;
    this.at = column;
    this.tip.replaceChildren();
    this.cursor.style.height = 0;
    if (column < 0) return;
    element("b", `${this.describe(column)} `, element("span", "", this.tip));
    for (const [colour, text] of this.readings(column)) {
      const row = element("span", `${text} `, this.tip);
      if (colour) row.insertAdjacentElement("afterbegin", element("i")).style.setProperty("--c", `var(--${colour})`);
    }
    const { left, top, width, height } = this.area;
    const x = this.plot.offsetLeft + left + clamp(this.x(this.middles[column]), 0, width);
    Object.assign(this.cursor.style, { left: `${x}px`, top: `${this.plot.offsetTop + top}px`, height: `${height}px` });
    this.tip.style.left = `${Math.max(0, x < this.drawnWidth / 2 ? x + 12 : x - 12 - this.tip.offsetWidth)}px`;
  }

  describe(column) {
    if (!this.byStep) return `at ${rounded(this.middles[column], 4)}${this.xSuffix}`;
    const [first, last] = [this.edges[column] + 0.5, this.edges[column + 1] - 0.5].map((step) => rounded(step, 15));
    return first === last ? `step ${first}` : `steps ${first} to ${last}`;
  }

  readings(column) {
    const x = this.middles[column];
    const amount = (value) => rounded(value, this.unit ? 3 : 6) + suffix(this.unit);
    let values = this.series.map((series) => [series, series.y[series.x ? nearest(series.x, x) : column]]);
    values = values.filter(([, value]) => (this.style === "line" ? value !== null : value > 0));
    const total = values.reduce((sum, [, value]) => sum + value, 0);
    if (this.style === "heat") values = values.sort((a, b) => b[1] - a[1]).slice(0, 4);
    if (this.style === "bar") values = values.filter(([, value]) => value > 0.002 * total).reverse();
    const rows = values.map(([series, value]) => [series.colour, `${series.name}: ${amount(value)}`]);
    if (this.style === "bar" && this.unit !== "%") rows.push([null, `in all: ${amount(total)}`]);
    for (const marks of this.marks) {
      const here = marks.x.findIndex((at) => at >= this.edges[column] && at < this.edges[column + 1]);
      if (here >= 0) rows.push([null, marks.text[here]]);
    }
    return rows;
  }
}
