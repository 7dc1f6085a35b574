// The map of the nodes, with its search box and its legend.
"use strict";

// The map is SVG, which needs no WebGL but is slow with more points than this.
const MOST_DRAWN = 5000, MOST_LISTED = 50, MOST_NAMED = 40;
const [RED, AMBER] = ["#d43d36", "#f2bd35"];
// Each scale is fixed, so that a colour means the same in every selection and in every report.
const SCALES = {
  confidence: { ticks: ["0", "0.5", "1"], cmax: 1, colorscale: [[0, RED], [0.3, AMBER], [0.6, "#6fb7c9"], [1, "#2a62c9"]] },
  stability: { ticks: ["0%", "50%", "100%"], cmax: 1, colorscale: [[0, RED], [0.5, AMBER], [1, BLUE]] },
  novelty: { ticks: ["0", "1", "2 or more"], cmax: 2, colorscale: [[0, "#b4c3d9"], [0.49, "#6f93c9"], [0.5, "#f08a24"], [1, RED]] },
};

function badge(index, text) {
  const made = element("span", { className: "badge" }, text);
  made.style.setProperty("--colour", colourOf(index));
  return made;
}

const small = (text) => element("small", {}, text);
const profileLink = (id, text) => (profileOf(id) ? element("a", { href: profileOf(id) }, text) : text);
const within = (value, [from, to]) => from <= value && value <= to;

class NodeMap {
  constructor(nodes) {
    this.nodes = nodes;
    this.rows = nodes.id.map((_, row) => row);
    this.texts = this.rows.map((row) => `${nodes.id[row]} ${nodes.caption?.[row] ?? ""}`.toLowerCase());
    this.measures = Object.keys(SCALES).filter((name) => nodes[name]);
    // With room for names at the sides, and for the buttons at the top.
    const padded = (values, shares) => shares.map((share) => share * (largest(values) || 1));
    this.whole = [padded(nodes.x, [-0.12, 1.12]), padded(nodes.y, [-0.08, 1.18])];
    // The range of each axis, the group picked in the legend, its rows or the matches, and one node.
    [this.view, this.group, this.chosen, this.picked] = [this.whole, undefined, null, null];
    [this.search, this.colourBy] = [byId("search"), byId("colour-by")];
    const groupings = Object.keys(nodes.names).filter((name) => name === "label" || nodes.names[name].length > 1);
    this.colourBy.append(...["cluster", ...groupings, ...this.measures].map((way) => new Option(way)));
    this.list();
    this.chart = byId("map-chart");
    figure("map", () => this.draw());
    this.listen();
  }

  listen() {
    this.chart.on("plotly_relayout", () => {
      const { xaxis, yaxis } = this.chart.layout;
      this.look(xaxis.autorange ? this.whole : [xaxis.range, yaxis.range]);
    });
    this.chart.on("plotly_click", ({ points: [{ customdata }] }) => this.pickNode(customdata));
    this.search.oninput = this.colourBy.onchange = () => this.pickGroup(undefined);
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
    byId("zoom-reset").onclick = () => this.look(this.whole);
    for (const link of all(".locate")) {
      link.onclick = () => {
        [this.search.value, this.colourBy.value] = ["", "cluster"];
        this.pickGroup(Number(link.dataset.cluster));
      };
    }
  }

  // Each node's cluster, site or label.
  get groups() {
    return this.nodes[this.colourBy.value in this.nodes.names ? this.colourBy.value : "cluster"];
  }

  get query() {
    return this.search.value.trim().toLowerCase();
  }

  isInView(row) {
    return within(this.nodes.x[row], this.view[0]) && within(this.nodes.y[row], this.view[1]);
  }

  look(view) {
    this.view = view;
    this.draw();
  }

  // Towards the picked node or group, so that a finger reaches every place without dragging.
  zoom(factor) {
    const rows = this.picked === null ? this.chosen ?? [] : [this.picked];
    const target = densest(rows.map((row) => ({ ...this.pixel(row), row })));
    const view = this.view.map(([from, to], axis) => {
      const middle = target ? this.nodes["xy"[axis]][target.row] : (from + to) / 2;
      return [-1, 1].map((side) => middle + (side * factor * (to - from)) / 2);
    });
    this.look(view[0][1] - view[0][0] > 0.99 * (this.whole[0][1] - this.whole[0][0]) ? this.whole : view);
  }

  // What was asked for must be seen, so the map zooms out if any of it lies outside.
  show(rows) {
    this.look(rows.every((row) => this.isInView(row)) ? this.view : this.whole);
  }

  pickGroup(group) {
    const { query } = this, words = query.split(/\s+/), exact = (row) => this.nodes.id[row].toLowerCase() === query;
    const matches = () => this.rows.filter((row) => words.every((word) => this.texts[row].includes(word)));
    const members = () => this.rows.filter((row) => this.groups[row] === group);
    [this.group, this.picked] = [group, null];
    this.chosen = query ? matches().sort((a, b) => exact(b) - exact(a)) : group === undefined ? null : members();
    this.list();
    this.show(this.chosen ?? []);
  }

  pickNode(row) {
    this.picked = this.picked === row ? null : row;
    this.list();
    this.show([row]);
  }

  // Everything beside the map: the picked node, what the colours mean, and the legend or the matches.
  list() {
    const way = this.colourBy.value, count = this.chosen?.length;
    const focused = all("#listing button").indexOf(document.activeElement);
    const listed = this.query ? this.chosen.slice(0, MOST_LISTED).map((row) => this.match(row)) : this.legend();
    byId("listing").replaceChildren(...listed);
    all("#listing button")[focused]?.focus({ preventScroll: true });
    byId("unlisted").textContent = listed.length > MOST_NAMED ? `${commas(listed.length - MOST_NAMED)} more are not listed.` : "";
    byId("found").textContent = !this.query ? "" : `${commas(count)} ${count === 1 ? "match" : "matches"} for “${this.query}”`
      + (count > MOST_LISTED ? `; the first ${MOST_LISTED} are listed` : "");
    byId("picked").replaceChildren(...(this.picked === null ? [] : this.details(this.picked)));
    byId("key").replaceChildren(element("h4", {}, `Coloured by ${way}`), ...(SCALES[way] ? this.scale(way) : []));
  }

  scale(way) {
    const { ticks, colorscale } = SCALES[way];
    const bar = element("div", { className: "scale" }, ...ticks.map(small));
    bar.style.backgroundImage = `linear-gradient(to right, ${colorscale.map(([at, colour]) => `${colour} ${100 * at}%`)})`;
    return [bar, small(byId(`term-${way}`).textContent)];
  }

  legend() {
    const entry = (group, number, name, ...link) => {
      const ariaPressed = this.group === group, onclick = () => this.pickGroup(ariaPressed ? undefined : group);
      const button = element("button", { onclick, ariaPressed }, badge(group, number), element("span", {}, name));
      return element("li", {}, button, ...link);
    };
    const names = this.nodes.names[this.colourBy.value];
    if (names) return [...names.map((name, group) => entry(group, "", name)), ...(this.groups.includes(null) ? [entry(null, "", "none")] : [])];
    return data.clusters.filter(({ size }) => size).map(({ id, name }) => {
      const link = element("a", { className: "screen", href: profileOf(id), title: `The profile of ${name}` }, "profile");
      return entry(id, id, name, profileOf(id) ? link : "");
    });
  }

  match(row) {
    const [title, origin] = this.describe(row), cluster = this.nodes.cluster[row];
    const text = element("span", {}, shorten(title, 120), small(origin));
    const button = element("button", { onclick: () => this.pickNode(row), ariaPressed: this.picked === row }, badge(cluster, cluster), text);
    return element("li", { className: "match" }, button, small(profileLink(cluster, nameOf(cluster))));
  }

  details(row) {
    const [title, origin, cluster, measures] = this.describe(row);
    const link = profileLink(this.nodes.cluster[row], cluster);
    return [element("strong", {}, shorten(title, 240)), ...[origin, link, measures].map(small)];
  }

  describe(row) {
    const { id, caption, site, label, names, cluster } = this.nodes;
    const known = this.measures.filter((name) => this.nodes[name][row] !== null);
    const origin = [caption?.[row] && shorten(id[row], 50), names.site[site[row]], names.label?.[label[row]]];
    return [
      caption?.[row] || id[row],
      origin.filter(Boolean).join(" · "),
      `Cluster ${cluster[row]}: ${brief(nameOf(cluster[row]), 44)}`,
      known.map((name) => `${name}\u00a0${this.nodes[name][row].toFixed(2)}`).join(" · "),
    ];
  }

  get frame() {
    return { width: this.chart.clientWidth, height: isPaper() ? 400 : isNarrow(this.chart) ? 380 : 600 };
  }

  pixel(row, { width, height } = this.frame) {
    const [x, y] = this.view.map(([from, to], axis) => (this.nodes["xy"[axis]][row] - from) / (to - from));
    return { x: x * width, y: y * height };
  }

  points(rows, marker, described = false) {
    const column = (values) => rows.map((row) => values[row]);
    const label = ([title, ...lines]) => hover(shorten(title, 160), ...lines);
    const labels = described
      ? { hoverinfo: "text", hovertext: rows.map((row) => label(this.describe(row))), customdata: rows }
      : { hoverinfo: "skip" };
    return { type: "scatter", mode: "markers", x: column(this.nodes.x), y: column(this.nodes.y), marker, ...labels };
  }

  colours(rows) {
    const way = this.colourBy.value, { groups } = this;
    if (!SCALES[way]) return { color: rows.map((row) => colourOf(groups[row])) };
    const { cmax, colorscale } = SCALES[way];
    return { color: rows.map((row) => this.nodes[way][row]), cmin: 0, cmax, colorscale };
  }

  // The names of the largest clusters among these points. One that stands apart has a line to its cluster.
  names(rows) {
    const { frame } = this, groups = new Map(data.clusters.map(({ id }) => [id, []]));
    rows.forEach((row) => groups.get(this.nodes.cluster[row])?.push({ ...this.pixel(row, frame), row }));
    groups.forEach((points, id) => points.length || groups.delete(id));
    const buttons = isPaper() ? [] : [{ x: 0, y: frame.height, width: 400, height: 100 }];
    return placeNames(groups, [...groups.keys()].slice(0, MOST_NAMED), frame, buttons).map(({ id, text, target, x, y }) =>
      nameLabel(id, text, {
        x: this.nodes.x[target.row], y: this.nodes.y[target.row], ax: x - target.x, ay: target.y - y,
        showarrow: true, arrowhead: 0, arrowwidth: 1, arrowcolor: GREY,
      }));
  }

  draw() {
    const { height } = this.frame, inView = (rows) => rows.filter((row) => this.isInView(row));
    const visible = inView(this.rows), drawn = visible.slice(0, MOST_DRAWN);
    const front = this.chosen ? inView(this.chosen).slice(0, MOST_DRAWN) : drawn;
    const size = (rows) => Math.max(height / 170, Math.min(9, (0.4 * height) / Math.sqrt(rows.length + 1)));
    const traces = [
      this.points(this.chosen ? drawn : [], { color: LINE, size: size(drawn) }),
      this.points(front, { ...this.colours(front), size: size(front), opacity: 0.85, line: { width: 0 } }, true),
      this.points(this.picked === null ? [] : [this.picked], { symbol: "circle-open", size: 22, color: RED, line: { width: 3 } }),
    ];
    byId("map-drawn").textContent = visible.length <= drawn.length ? ""
      : `${commas(drawn.length)} points are drawn at once${isPaper() ? "" : "; zoom in to see the others"}.`;
    const [xaxis, yaxis] = this.view.map((range) => ({ visible: false, fixedrange: false, range: [...range] }));
    draw(this.chart, traces, { height, annotations: this.names(front), xaxis, yaxis, margin: NO_MARGIN });
  }
}

if (data.map) new NodeMap(data.map);
