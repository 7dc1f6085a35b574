// The figures other than the map.
"use strict";

function tint(colour, strength) {
  const channels = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return `rgb(${channels.map((value) => Math.round(255 - strength * (255 - value)))})`;
}

figure("hierarchy", (chart) => {
  const { level: main } = data.hierarchy;
  const branches = data.hierarchy.branches.filter(({ size }) => size);
  const keys = branches.map(({ level, id }) => `${level}/${id}`);
  const known = new Set(keys);
  const parents = branches.map(({ level, parent }) => `${level - 1}/${parent}`).map((key) => (known.has(key) ? key : "all"));
  const divided = new Set(parents);
  const shade = ({ level, colour }) => (colour ? tint(colour, level === main ? 0.6 : 0.28) : "#e6eaf0");
  const columns = isNarrow(chart) ? 3 : Math.min(branches.at(-1).level + 1, Math.max(5, Math.min(main + 1, 8)));
  const room = Math.floor(chart.clientWidth / columns / 7);
  const label = ({ level, id, name }) => " " + plain(brief(level === main ? numbered(id, name) : name, room));
  const trace = {
    type: "icicle",
    ids: ["all", ...keys],
    parents: ["", ...parents],
    labels: [" All nodes", ...branches.map(label)],
    // Only the leaves carry sizes, because withheld counts need not add up to their parent's.
    values: [0, ...branches.map(({ size }, index) => (divided.has(keys[index]) ? 0 : size))],
    hovertext: ["All nodes", ...branches.map(({ level, id, name, size }) => hover(name, `Level ${level}, cluster ${id}`, `${commas(size)} nodes`))],
    hoverinfo: "text",
    textinfo: "label",
    textposition: "middle left",
    textfont: { color: INK },
    marker: { colors: ["#f5f7fa", ...branches.map(shade)], line: { color: "white", width: 1.5 } },
    leaf: { opacity: 1 },
    maxdepth: columns,
  };
  const height = Math.min(720, 160 + 26 * (keys.length - divided.size));
  draw(chart, [trace], { height, margin: { l: 0, r: 0, t: 26, b: 0 }, uniformtext: { minsize: 10, mode: "hide" } });
});

figure("links", (chart) => {
  const { clusters: ids, edges } = data.links;
  // Down the right of a ring and up its left, at even heights, so that no two names overlap.
  const perSide = Math.ceil(ids.length / 2), step = Math.max(26, Math.min(110, 420 / perSide));
  const places = ids.map((_, index) => {
    const side = index < perSide ? 1 : -1;
    const y = side * (1 - (2 * (index % perSide) + 1) / perSide);
    return { x: side * Math.sqrt(1 - 0.9 * y * y), y };
  });
  const strongest = largest(edges.map(({ strength }) => strength));
  const curve = ({ ends }, axis) => {
    const [from, to] = ends.map((end) => places[end][axis]);
    return Array.from({ length: 19 }, (_, index) => index / 18)
      .map((t) => (1 - t) ** 2 * from + t * (1 - t) * 0.5 * (from + to) + t ** 2 * to);
  };
  const lines = edges.map((edge) => {
    const strength = edge.strength / strongest;
    const line = { shape: "spline", width: 0.8 + 9 * strength, color: `rgba(70,88,115,${(0.18 + 0.4 * strength).toFixed(2)})` };
    return { x: curve(edge, "x"), y: curve(edge, "y"), mode: "lines", line, hoverinfo: "skip" };
  });
  // A line answers to the pointer only in its middle part, because its ends lie under circles.
  const middle = (values) => values.slice(4, -4);
  const handles = {
    x: lines.flatMap(({ x }) => middle(x)),
    y: lines.flatMap(({ y }) => middle(y)),
    mode: "none",
    hoverinfo: "text",
    hovertext: edges.flatMap(({ ends, weight, shares }, edge) => {
      const parts = ends.map((end, index) => `${percent(shares[index])} of the links of ${ids[end]} ${brief(nameOf(ids[end]), 36)}`);
      return middle(lines[edge].x).fill(hover(`Edge weight ${commas(weight)}`, ...parts));
    }),
  };
  const sizes = ids.map((id) => clusters.get(id).size);
  const diameters = sizes.map((size) => 8 + (Math.min(step, 56) - 10) * Math.sqrt(size / largest(sizes)));
  const circles = {
    x: places.map(({ x }) => x),
    y: places.map(({ y }) => y),
    mode: "markers",
    marker: { size: diameters, color: ids.map(colourOf), opacity: 1, line: { color: "white", width: 2 } },
    hoverinfo: "text",
    hovertext: ids.map((id, index) => hover(nameOf(id), `Cluster ${id}`, `${commas(sizes[index])} nodes`)),
  };
  const room = isNarrow(chart) ? 55 : Math.min(330, 0.3 * chart.clientWidth);
  const annotations = places.map(({ x, y }, index) => ({
    x,
    y,
    text: `<b>${ids[index]}</b> ${isNarrow(chart) ? "" : plain(brief(nameOf(ids[index]), Math.floor(room / 7) - 7))}`,
    showarrow: false,
    xanchor: x > 0 ? "left" : "right",
    xshift: Math.sign(x) * (diameters[index] / 2 + 4),
  }));
  const reach = 1 / (1 - (2 * room) / chart.clientWidth);
  draw(chart, [...lines, circles, handles], {
    height: perSide * step + 40,
    annotations,
    xaxis: { visible: false, range: [-reach, reach] },
    yaxis: { visible: false, range: [-1.05, 1.05] },
  });
  // Pointing at a cluster fades the links of all others.
  const fade = (faded) => chart.querySelectorAll(".scatterlayer .lines").forEach((line, index) => {
    line.style.opacity = edges[index] && faded(edges[index]) ? 0.08 : 1;
  });
  chart.on("plotly_hover", ({ points: [{ curveNumber, pointNumber }] }) =>
    fade(({ ends }) => curveNumber === edges.length && !ends.includes(pointNumber)));
  chart.on("plotly_unhover", () => fade(() => false));
});

figure("timeline", (chart) => {
  const { starts, series } = data.timeline;
  // One row for each cluster, in which its busiest period reaches nearly to the next row.
  const traces = series.map(({ id, events }, row) => {
    const most = largest(events) || 1;
    return {
      type: "bar",
      x: starts,
      y: events.map((count) => (0.85 * count) / most),
      base: -row,
      marker: { color: colourOf(id) },
      hoverinfo: "text",
      hovertext: events.map((count, period) => hover(nameOf(id), `From ${starts[period]}`, `${commas(count)} events`)),
    };
  });
  const room = isNarrow(chart) ? 10 : 36;
  const ticktext = series.map(({ id }) => plain(brief(numbered(id, nameOf(id)), room)) + " ");
  draw(chart, traces, {
    height: 60 + 44 * series.length,
    barmode: "overlay",
    bargap: 0.1,
    xaxis: { type: typeof starts[0] === "string" ? "date" : "linear" },
    yaxis: { tickvals: series.map((_, row) => 0.3 - row), ticktext, range: [0.95 - series.length, 1], showgrid: false },
    margin: { l: 0, r: 10, t: 26, b: 0 },
  });
});

function drawMix(chart, { names, totals, counts }) {
  const traces = data.clusters.map(({ id, name }, index) => {
    const groups = names.map((_, group) => group).filter((group) => counts[index][group]);
    const shares = groups.map((group) => counts[index][group] / totals[group]);
    const room = shares.map((share) => Math.floor((share * (chart.clientWidth - 150)) / 7));
    return {
      type: "bar",
      orientation: "h",
      y: groups,
      x: shares,
      width: 0.8,
      marker: { color: tint(colourOf(id), 0.6), line: { color: "white", width: 1 } },
      text: room.map((length) => (length >= 14 ? plain(brief(numbered(id, name), length)) : length >= 2 ? `${id}` : "")),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      textfont: { color: INK },
      hoverinfo: "text",
      hovertext: groups.map((group, bar) =>
        hover(name, `Cluster ${id}`, `${commas(counts[index][group])} nodes, ${percent(shares[bar])} of ${names[group]}`)),
    };
  });
  const ticktext = names.map((name) => plain(shorten(name, isNarrow(chart) ? 12 : 28)) + " ");
  draw(chart, traces, {
    height: 56 + 34 * names.length,
    barmode: "stack",
    xaxis: { tickformat: ".0%", range: [0, 1], showgrid: false },
    yaxis: { tickvals: names.map((_, group) => group), ticktext, range: [names.length - 0.5, -0.5], showgrid: false },
    margin: { l: 0, r: 20, t: 26, b: 0 },
  });
}

figure("sites", (chart) => drawMix(chart, data.sites));
figure("labels", (chart) => drawMix(chart, data.labels));

const titled = (text, more) => ({ title: { text, font: { size: 12, color: FAINT }, standoff: 8 }, ...more });
const whole = (values) => (largest(values) < 12 ? { dtick: 1 } : {});

figure("evidence", (chart) => {
  const { counts, scores, best } = data.evidence;
  const hovertemplate = "%{x} clusters: %{y:.3f}<extra></extra>";
  const curve = { x: counts, y: scores, mode: "lines+markers", line: { color: colourOf(0) }, hovertemplate };
  const top = {
    x: [best], y: [scores[counts.indexOf(best)]], mode: "markers+text", text: "chosen", textposition: "top center", cliponaxis: false,
    marker: { size: 12, color: colourOf(3) }, hovertemplate,
  };
  draw(chart, [curve, top], { height: 260, margin: { l: 0, r: 10, t: 20, b: 0 }, xaxis: titled("number of clusters", whole(counts)), yaxis: titled("score") });
});

figure("anchors", (chart) => {
  const { rounds, anchors } = data.training;
  const steps = { x: rounds, y: anchors, mode: "lines", line: { shape: "hv", color: colourOf(0) }, hoverinfo: "x+y" };
  const yaxis = titled("anchors", { range: [0, 1.15 * largest(anchors)], ...whole(anchors) });
  draw(chart, [steps], { xaxis: titled("round", whole(rounds)), yaxis });
});

figure("losses", (chart) => {
  const { rounds, losses } = data.training;
  const curves = losses.map(({ name, values }, index) => ({
    x: rounds, y: values, name: plain(name), mode: "lines", line: { color: colourOf(index) }, hoverinfo: "x+y",
  }));
  const legend = { orientation: "h", y: 1, yanchor: "bottom" };
  draw(chart, curves, { xaxis: titled("round", whole(rounds)), yaxis: titled("loss"), showlegend: true, legend });
});
