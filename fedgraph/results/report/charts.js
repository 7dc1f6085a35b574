// The figures other than the map.
"use strict";

// The side of the squares by which the pointer finds a link, in pixels.
const CELL = 6;

// For each square that a line touches, the first of the lines that touch it.
function linesByCell(lines) {
  const cells = new Map();
  lines.forEach(({ at, width }, line) => {
    const span = (value) => [value - width / 2 - 1, value + width / 2 + 1].map((end) => Math.floor(end / CELL));
    for (let step = 0; step <= 300; step++) {
      const [[left, right], [bottom, top]] = at(step / 300).map(span);
      for (let column = left; column <= right; column++) {
        for (let row = bottom; row <= top; row++) {
          const key = 10000 * column + row;
          if (!cells.has(key)) cells.set(key, { x: (column + 0.5) * CELL, y: (row + 0.5) * CELL, line });
        }
      }
    }
  });
  return [...cells.values()];
}

// The axes are in pixels, with the origin in the middle of the ring.
const linksChart = figure("links", (chart) => {
  const { clusters: ids, edges } = data.links;
  const perSide = Math.ceil(ids.length / 2), step = Math.max(isPaper() ? 20 : 26, Math.min(110, (isPaper() ? 300 : 420) / perSide));
  const width = chart.clientWidth, height = perSide * step + 20;
  const room = isNarrow(chart) ? 60 : Math.min(330, 0.32 * width);
  // Down the right of a ring and up its left, at even heights, so that no two names overlap.
  const places = ids.map((_, index) => {
    const side = index < perSide ? 1 : -1;
    const y = side * (1 - (2 * (index % perSide) + 1) / perSide);
    return [side * Math.sqrt(1 - 0.9 * y * y) * (width / 2 - room), (y * perSide * step) / 2];
  });
  const sizes = ids.map((id) => clusters.get(id).size);
  const diameters = sizes.map((size) => 8 + (Math.min(step, 50) - 10) * Math.sqrt(size / largest(sizes)));
  const lines = edges.map(({ ends, strength }) => {
    const [from, to] = ends.map((end) => places[end]), share = strength / edges[0].strength;
    const at = (t) => [0, 1].map((k) => (1 - t) ** 2 * from[k] + (t * (1 - t) * (from[k] + to[k])) / 2 + t ** 2 * to[k]);
    return { at, width: 0.8 + 9 * share, color: `rgba(112,130,158,${(0.3 + 0.5 * share).toFixed(2)})` };
  });
  const curves = lines.map(({ at, width, color }) => {
    const points = Array.from({ length: 19 }, (_, index) => at(index / 18));
    const line = { shape: "spline", width, color };
    return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", line, hoverinfo: "skip" };
  });
  // The edges come strongest first, so the stronger of two that cross answers the pointer.
  const isFree = ({ x, y }) => places.every(([u, v], index) => Math.hypot(x - u, y - v) > diameters[index] / 2 + CELL);
  const cells = isPaper() ? [] : linesByCell(lines).filter(isFree);
  const described = edges.map(({ ends, weight, shares }) => hover(
    `Edge weight ${commas(weight)}`,
    ...ends.map((end, index) => `${percent(shares[index])} of the links of ${brief(numbered(ids[end]), 30)}`),
  ));
  const handles = {
    x: cells.map(({ x }) => x),
    y: cells.map(({ y }) => y),
    mode: "none",
    hoverinfo: "text",
    hovertext: cells.map(({ line }) => described[line]),
  };
  const circles = {
    x: places.map(([x]) => x),
    y: places.map(([, y]) => y),
    mode: "markers",
    marker: { size: diameters, color: ids.map(colourOf), opacity: 1, line: { width: 0 } },
    hoverinfo: "text",
    hovertext: ids.map((id, index) => hover(nameOf(id), `Cluster ${id}`, `${commas(sizes[index])} nodes`)),
  };
  const annotations = places.map(([x, y], index) => {
    const id = ids[index], gap = diameters[index] / 2 + 4;
    const text = isNarrow(chart) ? `${id}` : fitting(numbered(id), width / 2 - Math.abs(x) - gap - 8);
    return nameLabel(id, text, { x, y, xanchor: x > 0 ? "left" : "right", xshift: Math.sign(x) * gap });
  });
  const axis = (length) => ({ visible: false, range: [-length / 2, length / 2] });
  draw(chart, [...curves, circles, handles], { height, annotations, margin: NO_MARGIN, xaxis: axis(width), yaxis: axis(height) });
});

// Pointing at a cluster fades the links of all others.
function fadeLinks(isFaded) {
  const { edges } = data.links;
  all(".scatterlayer .lines", linksChart).forEach((line, index) => {
    line.style.opacity = edges[index] && isFaded(edges[index]) ? 0.08 : 1;
  });
}

linksChart?.on("plotly_hover", ({ points: [{ curveNumber, pointNumber }] }) =>
  fadeLinks(({ ends }) => curveNumber === data.links.edges.length && !ends.includes(pointNumber)));
linksChart?.on("plotly_unhover", () => fadeLinks(() => false));

figure("timeline", (chart) => {
  const { starts, series } = data.timeline;
  // One row for each cluster, with its name above bars that its busiest period fills.
  const traces = series.map(({ id, events }, row) => ({
    type: "bar",
    x: starts,
    y: events.map((count) => (0.55 * count) / (largest(events) || 1)),
    base: -row,
    marker: { color: colourOf(id), line: { width: 0 } },
    hoverinfo: "text",
    hovertext: events.map((count, period) => hover(nameOf(id), `From ${starts[period]}`, `${commas(count)} events`)),
  }));
  const annotations = series.flatMap(({ id, events }, row) => {
    const place = { xref: "paper", y: 0.73 - row, showarrow: false };
    return [
      nameLabel(id, fitting(numbered(id), chart.clientWidth - 130), { ...place, x: 0, xanchor: "left" }),
      { ...place, x: 1, xanchor: "right", text: `peak ${commas(largest(events))}` },
    ];
  });
  const periods = { type: typeof starts[0] === "string" ? "date" : "linear", showgrid: true, tickangle: 0 };
  draw(chart, traces, {
    height: 50 + (isPaper() ? 43 : 54) * series.length,
    annotations,
    barmode: "overlay",
    bargap: 0.1,
    xaxis: { ...periods, nticks: isNarrow(chart) ? 4 : 10 },
    yaxis: { tickvals: series.map((_, row) => -row), showticklabels: false, range: [0.95 - series.length, 1] },
  });
});

const titled = (text, more) => ({ title: { text, font: font(), standoff: 8 }, ...more });
const whole = (values) => (largest(values) < 12 ? { dtick: 1 } : {});

figure("evidence", (chart) => {
  const { counts, scores, best } = data.evidence;
  const hovertemplate = "%{x} clusters: %{y:.3f}<extra></extra>";
  const curve = { x: counts, y: scores, mode: "lines+markers", line: { color: BLUE }, hovertemplate };
  const top = {
    x: [best], y: [scores[counts.indexOf(best)]], mode: "markers+text", text: "chosen", textposition: "top center", cliponaxis: false,
    marker: { size: 12, color: colourOf(0) }, hovertemplate,
  };
  draw(chart, [curve, top], { margin: { l: 0, r: 24, t: 24, b: 0 }, xaxis: titled("number of clusters", whole(counts)), yaxis: titled("score") });
});

figure("anchors", (chart) => {
  const { rounds, anchors } = data.training;
  const steps = { x: rounds, y: anchors, mode: "lines", line: { shape: "hv", color: BLUE }, hoverinfo: "x+y" };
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
