// A map of points: WebGL for the points, SVG for all that lies over them. Record text is only ever set as text.
// The scripts in this folder are joined into one module.
//
// data.bounds    the lowest and highest corner;  data.handled  the events that Python wants
// data.cloud     JSON: xy, and each point's row, title and hover lines
// data.colours   the legend, and each point's class as a digit (-1 is the grey rest)
// data.selected  a digit for each point, or "" for no selection;  data.outlines  {name: corners}
// data.labels    [{lines, at}];  data.marks  {cloud, roles, classes};  data.paired  joins point i to point i + n/2
const [MARGIN, REACH, LONGEST_NAME, MOST_ZOOM] = [22, 9, 34, 200];

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".wl-scatter");
  root.scatter ??= new Scatter(root);
  root.scatter.send = (name, value) => setTriggerValue("event", { frame: data.frame, name, value });
  root.scatter.update(data);
}

class Scatter {
  constructor(root) {
    const [plot, legend, card] = ["plot", "legend", "card"].map((name) => root.querySelector(`.wl-scatter-${name}`));
    Object.assign(this, { root, plot, legend, card, overlay: plot.querySelector("svg"), tool: "lasso", names: true });
    this.painter = pointPainter(plot.querySelector("canvas"));
    this.hidden = new Set();
    new ResizeObserver(() => this.draw()).observe(plot);
    plot.onpointerdown = (event) => this.press(event);
    plot.onpointermove = (event) => (this.drag ? this.move(event) : this.hover(event));
    plot.onpointerup = (event) => this.release(event);
    plot.onpointerleave = () => (card.hidden = true);
    plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    legend.onclick = ({ target }) => this.activate(target);
    root.onkeydown = (event) => {
      if (["Enter", " "].includes(event.key) && this.activate(event.target)) event.preventDefault();
    };
    root.querySelector(".wl-scatter-bar").onclick = ({ target }) => this.command(target);
  }

  update(data) {
    const before = this.data;
    if (data.cloud !== before?.cloud) this.cloud = JSON.parse(data.cloud);
    this.data = data;
    this.marks = data.marks ? { ...data.marks, ...JSON.parse(data.marks.cloud) } : { roles: [], xy: [] };
    const count = data.colours.names.length;
    const step = (RAMP.length - 1) / Math.max(count - 1, 1);
    this.palette = data.colours.ordered ? data.colours.names.map((_, i) => RAMP[Math.round(i * step)]) : CATEGORIES;
    this.batches = this.batched();
    this.painter?.load(this.batches.flatMap(({ xy }) => xy));
    this.plot.style.height = data.height;
    this.overlay.setAttribute("aria-label", `${data.title}. ${data.caption}`);
    this.root.querySelector("b").textContent = data.title;
    for (const part of this.root.querySelectorAll("[data-for]")) part.hidden = !data.handled.includes(part.dataset.for);
    this.lasso = this.drag ? this.lasso : null;
    const current = this.marks.roles.indexOf("current");
    const isNewPatient = this.view && current >= 0 && data.marks.cloud !== before.marks?.cloud;
    const isLost = isNewPatient && !this.shows(this.toScreen(pair(this.marks.xy, current)));
    if (isLost || String(data.bounds) !== String(before?.bounds)) this.zoom(0);
    this.draw();
  }

  // Points of one colour and opacity are drawn together: the faded and the grey first, so that they lie beneath.
  batched() {
    const { selected, colours } = this.data;
    const batches = new Map();
    for (let point = 0; point < this.cloud.rows.length; point++) {
      const [kind, isFaded] = [digit(colours.classes, point), Boolean(selected) && !digit(selected, point)];
      const order = (isFaded ? 0 : 100) + kind;
      const opacity = isFaded ? 0.2 : kind < 0 ? 0.55 : 0.85;
      if (!batches.has(order)) batches.set(order, { order, colour: this.palette[kind] ?? GREY, opacity, xy: [] });
      batches.get(order).xy.push(...pair(this.cloud.xy, point));
    }
    return [...batches.values()].sort((a, b) => a.order - b.order);
  }

  // screen = offset + scale × position, with y upwards and one scale for both axes.
  place() {
    const [[left, bottom], [right, top]] = this.data.bounds;
    [this.width, this.height] = [this.plot.clientWidth, this.plot.clientHeight];
    const fit = Math.min((this.width - 2 * MARGIN) / (right - left), (this.height - 2 * MARGIN) / (top - bottom));
    this.scale = fit * this.view.zoom;
    this.offset = [this.width / 2 - this.view.x * this.scale, this.height / 2 + this.view.y * this.scale];
    const size = 60 / this.cloud.rows.length ** 0.33;
    this.size = Math.min(11, Math.max(2, size) * this.view.zoom ** 0.35);
  }

  toScreen = ([x, y]) => [this.offset[0] + x * this.scale, this.offset[1] - y * this.scale];
  toMap = ([x, y]) => [(x - this.offset[0]) / this.scale, (this.offset[1] - y) / this.scale];
  shows = ([x, y]) => x >= 0 && y >= 0 && x <= this.width && y <= this.height;
  path = (corners) => `M${corners.map((corner) => this.toScreen(corner).map((v) => v.toFixed(1))).join(" ")}`;

  pointer({ clientX, clientY }) {
    const { left, top } = this.plot.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  draw() {
    if (!this.data || !this.plot.clientWidth) return;
    const focused = this.root.contains(document.activeElement) && document.activeElement.dataset.event;
    this.place();
    this.painter?.draw(this);
    this.overlay.replaceChildren(...(this.painter ? [] : this.dots()), ...this.layers("var(--page)"));
    const { items, height } = this.legendItems("var(--page)");
    this.legend.replaceChildren(...items);
    this.legend.style.height = `${height}px`;
    [...this.root.querySelectorAll("[data-event]")].find((each) => each.dataset.event === focused)?.focus({ preventScroll: true });
  }

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  // The points as SVG: for a saved figure, and for a browser without WebGL.
  dots() {
    return this.batches.map(({ xy, colour, opacity }) => {
      const d = Array.from({ length: xy.length / 2 }, (_, point) => `${this.path([pair(xy, point)])}h.01`).join("");
      return svg("path", { d, stroke: colour, opacity, "stroke-width": this.size, "stroke-linecap": "round" });
    });
  }

  layers(page) {
    const { xy, rows } = this.cloud;
    const half = this.data.paired ? rows.length / 2 : 0;
    const links = Array.from({ length: half }, (_, point) => this.path([pair(xy, point), pair(xy, point + half)]));
    const outlines = Object.entries(this.data.outlines ?? {}).flatMap(([name, corners]) => {
      const [x, y] = this.toScreen(corners.reduce((a, b) => (b[1] > a[1] ? b : a)));
      return [outline(`${this.path(corners)}Z`), text(name, x, Math.max(y - 5, 14), { ...halo(page), "font-weight": 700 })];
    });
    const marks = this.marks.roles.flatMap((role, mark) =>
      this.hidden.has(role) ? [] : symbol(role, this.toScreen(pair(this.marks.xy, mark)), page),
    );
    this.sketch = outline(this.lasso ? `${this.path(this.lasso)}Z` : "");
    const joined = svg("path", { d: links.join(""), stroke: "currentColor", opacity: 0.15, "stroke-width": 0.6 });
    return [joined, ...outlines, ...(this.names ? this.labels(page) : []), ...marks, this.sketch];
  }

  // Larger regions come first. A name that would cover another waits for the map to be zoomed.
  labels(page) {
    const boxes = [];
    return (this.data.labels ?? []).flatMap(({ lines, at }, number) => {
      const names = lines.map((line) => shortened(line, LONGEST_NAME));
      const [width, height] = [Math.max(...names.map(measure)) * 1.1, 13 * names.length];
      let [x, y] = this.toScreen(at);
      if (!this.shows([x, y])) return [];
      x = Math.min(Math.max(x, width / 2), this.width - width / 2);
      const covers = (box) => Math.abs(box.x - x) < (box.width + width) / 2 && Math.abs(box.y - y) < (box.height + height) / 2 + 14;
      if (boxes.some(covers)) return [];
      boxes.push({ x, y, width, height });
      const style = (i) => ({ ...halo(page), "text-anchor": "middle", ...(i ? { "font-size": 11 } : { "font-weight": 600 }) });
      const texts = names.map((name, i) => text(name, x, y - height / 2 + 10 + 13 * i, style(i)));
      return button(["region", number], lines.join(" + "), texts);
    });
  }

  legendItems(page) {
    const { title, names, rest, classes } = this.data.colours;
    const items = [];
    let [x, y] = [0, 18];
    const add = (name, event, swatch, style) => {
      const label = swatch ? shortened(name, 44) : name;
      const width = measure(label) + (swatch ? 30 : 24);
      if (x && x + width > this.width + 12) [x, y] = [0, y + 18];
      const parts = swatch ? [swatch([x + 7, y - 4]), text(label, x + 16, y, style)] : [text(label, x, y, style)];
      items.push(...(event ? [button(event, name, parts)] : parts));
      x += width;
    };
    for (const role of Object.keys(ROLES).filter((role) => this.marks.roles.includes(role))) {
      const swatch = (at) => symbol(role, at, page, role === "current" ? 0.6 : 1);
      add(ROLES[role].name, ["hide", role], swatch, { opacity: this.hidden.has(role) ? 0.4 : 1 });
    }
    if (x) [x, y] = [0, y + 20];
    add(`${title}:`, null, null, { opacity: 0.75 });
    const entries = [...names.entries(), ...(classes.includes("/") ? [[-1, rest]] : [])];
    for (const [kind, name] of entries) {
      const swatch = ([cx, cy]) => svg("circle", { cx, cy, r: 5, fill: this.palette[kind] ?? GREY });
      add(name, this.data.handled.includes("colour") && ["colour", kind], swatch);
    }
    return { items, height: y + 6 };
  }

  // The mark or point under the pointer. A mark wins, as it lies on top.
  pick([x, y]) {
    for (const [cloud, classes] of [[this.marks, this.marks.classes], [this.cloud, this.data.colours.classes]]) {
      let [best, nearest] = [-1, cloud === this.marks ? 36 : REACH ** 2];
      for (let point = 0; point < cloud.xy.length / 2; point++) {
        const dx = this.offset[0] + cloud.xy[2 * point] * this.scale - x;
        const dy = this.offset[1] - cloud.xy[2 * point + 1] * this.scale - y;
        if (dx * dx + dy * dy <= nearest && !this.hidden.has(cloud.roles?.[point])) [best, nearest] = [point, dx * dx + dy * dy];
      }
      if (best >= 0) return { cloud, point: best, kind: digit(classes, best) };
    }
  }

  hover(event) {
    const [x, y] = this.pointer(event);
    const found = !event.target.closest("[data-event]") && this.pick([x, y]);
    this.card.hidden = !found;
    this.plot.style.cursor = found ? "pointer" : this.pans(event) ? "grab" : "crosshair";
    if (!found) return;
    const { cloud, point, kind } = found;
    const role = ROLES[cloud.roles?.[point]];
    const lines = [
      cloud.titles[point] + (role ? ` · ${role.name}` : ""),
      ...cloud.lines.map(({ texts, places }) => texts[places[point]]),
      `● ${this.data.colours.names[kind] ?? this.data.colours.rest}`,
    ];
    this.card.replaceChildren(...lines.map((line) => Object.assign(document.createElement("div"), { textContent: line })));
    const [across, down] = [x < this.width / 2, y < this.height / 2];
    const inset = [down && y, !across && this.width - x, !down && this.height - y, across && x];
    this.card.style.inset = inset.map((side) => (side === false ? "auto" : `${side + 12}px`)).join(" ");
  }

  pans = ({ shiftKey }) => shiftKey || this.tool === "pan" || !this.data.handled.includes("lasso");

  press(event) {
    if (event.button) return;
    const at = this.pointer(event);
    this.drag = { start: at, last: at, target: event.target, pans: this.pans(event), moved: false };
    this.lasso = this.drag.pans ? null : [this.toMap(at)];
    this.plot.setPointerCapture(event.pointerId);
  }

  move(event) {
    const [at, drag] = [this.pointer(event), this.drag];
    const distance = (from) => Math.hypot(at[0] - from[0], at[1] - from[1]);
    if (distance(drag.last) < 3 || !(drag.moved ||= distance(drag.start) > 5)) return;
    this.card.hidden = true;
    if (drag.pans) {
      this.view.x -= (at[0] - drag.last[0]) / this.scale;
      this.view.y += (at[1] - drag.last[1]) / this.scale;
      this.drawSoon();
    } else {
      this.lasso.push(this.toMap(at));
      this.sketch.setAttribute("d", `${this.path(this.lasso)}Z`);
    }
    drag.last = at;
  }

  release() {
    const drag = this.drag;
    this.drag = null;
    if (!drag) return;
    if (drag.moved && this.lasso?.length > 2) return this.send("lasso", this.lasso);
    this.lasso = null;
    if (drag.moved || this.activate(drag.target)) return this.drawSoon();
    const found = this.pick(drag.start);
    if (found) this.send("open", found.cloud.rows[found.point]);
  }

  wheel(event) {
    // With nothing left to zoom out of, the page scrolls as usual.
    if (this.view.zoom === 1 && event.deltaY > 0) return;
    event.preventDefault();
    this.zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), this.toMap(this.pointer(event)));
  }

  // Zooms about a position on the map. A factor of 0 shows it all.
  zoom(factor, about) {
    const [[left, bottom], [right, top]] = this.data.bounds;
    const zoom = Math.min(MOST_ZOOM, factor && this.view.zoom * factor);
    if (zoom <= 1) this.view = { zoom: 1, x: (left + right) / 2, y: (bottom + top) / 2 };
    else {
      const [[x, y], kept] = [about ?? [this.view.x, this.view.y], this.view.zoom / zoom];
      this.view = { zoom, x: x + (this.view.x - x) * kept, y: y + (this.view.y - y) * kept };
    }
    this.place();
    this.drawSoon();
  }

  activate(target) {
    const [name, value] = JSON.parse(target.closest("[data-event]")?.dataset.event ?? "[]");
    if (name === "hide") {
      if (!this.hidden.delete(value)) this.hidden.add(value);
      this.draw();
    } else if (name) this.send(name, value);
    return Boolean(name);
  }

  command(target) {
    const { tool, zoom, save, names } = target.dataset;
    this.tool = tool ?? this.tool;
    for (const each of this.root.querySelectorAll("[data-tool]")) each.ariaPressed = each.dataset.tool === this.tool;
    if (names !== undefined) target.ariaPressed = this.names = !this.names;
    if (zoom) this.zoom(Number(zoom));
    if (save) this.save(save);
    this.drawSoon();
  }

  // What is on screen, with its title, legend and caption.
  async save(format) {
    const { color, backgroundColor: page } = getComputedStyle(this.root);
    const { items, height: legendHeight } = this.legendItems(page);
    const captions = this.data.caption.match(/\S.{0,110}(?= |$)/g);
    const [width, height] = [this.width + 24, this.height + legendHeight + 44 + 16 * captions.length];
    const figure = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, color }, [
      svg("rect", { width, height, fill: page }),
      text(this.data.title, 12, 22, { "font-size": 15, "font-weight": 600 }),
      svg("svg", { x: 12, y: 30, width: this.width, height: this.height }, [...this.dots(), ...this.layers(page)]),
      svg("g", { transform: `translate(12 ${this.height + 30})` }, items),
      ...captions.map((line, i) => text(line, 12, this.height + legendHeight + 46 + 16 * i, { opacity: 0.75 })),
    ]);
    let href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" }));
    if (format === "png") {
      const image = Object.assign(new Image(), { src: href });
      await image.decode();
      const canvas = new OffscreenCanvas(2 * width, 2 * height);
      canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
      href = URL.createObjectURL(await canvas.convertToBlob());
    }
    const download = `${this.data.title.toLowerCase().replace(/\W+/g, "-")}.${format}`;
    Object.assign(document.createElement("a"), { href, download }).click();
  }
}
