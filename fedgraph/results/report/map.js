// The map of the nodes, with its search box and its legend.
"use strict";

// The map is SVG, which needs no WebGL but is slow with more points than this.
const MOST_DRAWN = 5000, MOST_LISTED = 50, MOST_NAMED = 40;
const SCALES = {
  stability: { cmin: 0, cmax: 1, colorscale: [[0, "#c4302b"], [0.5, "#f2bd35"], [1, "#3b75c4"]] },
  confidence: { colorscale: [[0, "#c4302b"], [0.6, "#f2bd35"], [1, "#3b75c4"]] },
  novelty: { cmin: 0, cmax: 1.5, colorscale: [[0, "#dbe3ee"], [0.5, "#9db4d6"], [0.67, "#f08a24"], [1, "#a01c1c"]] },
};

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // Strings become text nodes.
  return made;
}

function median(values) {
  return values.sort((a, b) => a - b)[values.length >> 1];
}

class NodeMap {
  constructor(nodes) {
    this.nodes = nodes;
    this.rows = nodes.id.map((_, row) => row);
    this.texts = this.rows.map((row) => `${nodes.id[row]} ${nodes.caption?.[row] ?? ""}`.toLowerCase());
    this.measures = Object.keys(SCALES).filter((name) => nodes[name]);
    this.centres = data.clusters.slice(0, MOST_NAMED).flatMap(({ id }) => {
      const own = this.rows.filter((row) => nodes.cluster[row] === id);
      const [x, y] = [nodes.x, nodes.y].map((axis) => median(own.map((row) => axis[row])));
      const spread = median(own.map((row) => Math.abs(nodes.y[row] - y)));
      return own.length ? [{ id, x, y, spread }] : [];
    });
    // The cluster or site picked in the legend, and the node picked among the matches.
    this.group = this.pinned = null;
    this.search = document.getElementById("search");
    this.colourBy = document.getElementById("colour-by");
    const ways = ["cluster", ...(nodes.sites.length > 1 ? ["site"] : []), ...this.measures];
    this.colourBy.append(...ways.map((way) => new Option(way)));
    figure("map", (chart) => {
      this.chart = chart;
      this.update();
    });
    this.chart.on("plotly_relayout", () => this.draw());
    this.chart.on("plotly_click", ({ points }) => {
      this.pinned = this.pinned === points[0].customdata ? null : points[0].customdata;
      this.draw();
    });
    this.search.addEventListener("input", () => this.pick(null));
    this.colourBy.addEventListener("change", () => this.pick(null));
    for (const link of document.querySelectorAll(".locate")) {
      link.addEventListener("click", () => {
        [this.search.value, this.colourBy.value] = ["", "cluster"];
        this.pick(Number(link.dataset.cluster));
      });
    }
  }

  get groups() {
    return this.colourBy.value === "site" ? this.nodes.site : this.nodes.cluster;
  }

  pick(group) {
    [this.group, this.pinned] = [group, null];
    this.update();
  }

  update() {
    const query = this.search.value.trim().toLowerCase();
    let listed = this.legend(), found = "";
    this.chosen = this.group === null ? null : this.rows.filter((row) => this.groups[row] === this.group);
    if (query) {
      const words = query.split(/\s+/);
      const exact = (row) => this.nodes.id[row].toLowerCase() === query;
      this.chosen = this.rows.filter((row) => words.every((word) => this.texts[row].includes(word)));
      this.chosen.sort((a, b) => exact(b) - exact(a));
      const count = this.chosen.length;
      listed = this.chosen.slice(0, MOST_LISTED).map((row) => this.match(row));
      found = `${commas(count)} ${count === 1 ? "match" : "matches"}`;
      if (count > MOST_LISTED) found += `; the first ${MOST_LISTED} are listed`;
    }
    document.getElementById("found").textContent = found;
    document.getElementById("listing").replaceChildren(...listed);
    this.draw();
  }

  entry(index, number, content, pressed, onclick) {
    const badge = element("span", "badge", number);
    badge.style.setProperty("--colour", colourOf(index));
    const button = element("button", "", badge, element("span", "", ...content));
    return Object.assign(button, { onclick, ariaPressed: pressed });
  }

  legend() {
    const groups = this.colourBy.value === "site"
      ? this.nodes.sites.map((name, index) => [index, "", name])
      : data.clusters.filter(({ size }) => size).map(({ id, name }) => [id, id, name]);
    return groups.map(([index, number, name]) => {
      const pressed = this.group === index;
      return this.entry(index, number, [name], pressed, () => this.pick(pressed ? null : index));
    });
  }

  match(row) {
    const [title, origin] = this.describe(row), cluster = this.nodes.cluster[row];
    const content = [title, element("small", "", origin), element("small", "", nameOf(cluster))];
    return this.entry(cluster, cluster, content, this.pinned === row, () => {
      this.pinned = row;
      this.update();
    });
  }

  describe(row) {
    const { id, caption, site, sites, cluster } = this.nodes;
    const known = this.measures.filter((name) => this.nodes[name][row] !== null);
    return [
      caption?.[row] || id[row],
      caption?.[row] ? `${shorten(id[row], 50)} · ${sites[site[row]]}` : sites[site[row]],
      `Cluster ${cluster[row]}: ${brief(nameOf(cluster[row]), 44)}`,
      known.map((name) => `${name} ${this.nodes[name][row].toFixed(2)}`).join(" · "),
    ];
  }

  points(rows, marker, described = true) {
    const column = (values) => rows.map((row) => values[row]);
    const labels = described
      ? { hoverinfo: "text", hovertext: rows.map((row) => hover(...this.describe(row))), customdata: rows }
      : { hoverinfo: "skip" };
    return { type: "scatter", mode: "markers", x: column(this.nodes.x), y: column(this.nodes.y), marker, ...labels };
  }

  colours(rows) {
    const way = this.colourBy.value;
    if (!SCALES[way]) return { color: rows.map((row) => colourOf(this.groups[row])) };
    const colorbar = { title: { text: way }, thickness: 10, len: 0.4, outlinewidth: 0 };
    return { color: rows.map((row) => this.nodes[way][row]), ...SCALES[way], colorbar };
  }

  // The clusters' names, largest first. One that would cover another shrinks to its id, or goes.
  names(xaxis, yaxis, height) {
    const span = ({ range }) => range[1] - range[0];
    const scale = Math.min(this.chart.clientWidth / span(xaxis), height / span(yaxis));
    const placed = [];
    for (const { id, x, y: middle, spread } of this.centres) {
      const beside = [1, -1].map((side) => middle + side * Math.min(2 * spread + 12 / scale, 30 / scale));
      const heights = spread * scale < 12 ? beside : [middle, ...beside]; // Not on a cluster that it would hide.
      const texts = [brief(numbered(id, nameOf(id)), isNarrow(this.chart) ? 20 : 32), `${id}`];
      const fits = ({ y, text }) => placed.every((other) =>
        Math.abs(other.y - y) * scale > 22 || Math.abs(other.x - x) * scale > 3.2 * (text.length + other.text.length) + 12);
      const found = texts.flatMap((text) => heights.map((y) => ({ id, x, y, text }))).find(fits);
      if (found) placed.push(found);
    }
    return placed.map(({ id, x, y, text }) => ({
      x, y, text: plain(text), showarrow: false, borderpad: 2, bordercolor: colourOf(id), bgcolor: "rgba(255,255,255,0.85)",
    }));
  }

  draw() {
    const { x, y } = this.nodes, height = isNarrow(this.chart) ? 380 : 600;
    const zoomed = this.chart.layout?.xaxis.autorange === false;
    const [xaxis, yaxis] = [[x, "xaxis"], [y, "yaxis"]].map(([values, name]) => ({
      visible: false,
      fixedrange: false,
      autorange: !zoomed,
      range: zoomed ? this.chart.layout[name].range : [-1000, largest(values) + 1000],
    }));
    const within = (value, { range }) => range[0] <= value && value <= range[1];
    const inView = (rows) => rows.filter((row) => within(x[row], xaxis) && within(y[row], yaxis));
    const visible = inView(this.rows), all = visible.slice(0, MOST_DRAWN);
    const front = this.chosen ? inView(this.chosen).slice(0, MOST_DRAWN) : all;
    const size = (rows) => Math.max(3.5, Math.min(9, (0.4 * height) / Math.sqrt(rows.length + 1)));
    const traces = [
      this.points(this.chosen ? all : [], { color: LINE, size: size(all) }, false),
      this.points(front, { ...this.colours(front), size: size(front), opacity: 0.8, line: { width: 0 } }),
    ];
    const annotations = this.colourBy.value === "site" || this.search.value ? [] : this.names(xaxis, yaxis, height);
    if (this.pinned !== null) {
      annotations.push({
        x: x[this.pinned], y: y[this.pinned], text: hover(...this.describe(this.pinned)),
        ax: 0, ay: 2 * y[this.pinned] > yaxis.range[0] + yaxis.range[1] ? 70 : -70,
        align: "left", bgcolor: "white", bordercolor: INK, borderpad: 5, arrowwidth: 1.5, arrowcolor: INK,
      });
    }
    document.getElementById("map-drawn").textContent =
      visible.length > all.length ? `${commas(all.length)} points are drawn at once; zoom in to see the others.` : "";
    const layout = {
      height,
      annotations: annotations.filter((own) => within(own.x, xaxis) && within(own.y, yaxis)),
      xaxis,
      yaxis: { ...yaxis, scaleanchor: "x" },
      dragmode: this.chart.layout?.dragmode,
      margin: { l: 8, r: 8, t: 8, b: 8 },
    };
    draw(this.chart, traces, layout, ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]);
  }
}

if (data.map) new NodeMap(data.map);
