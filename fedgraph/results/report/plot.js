// What the figures share: the data, safe text, and one way to draw.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const clusters = new Map(data.clusters.map((cluster) => [cluster.id, cluster]));
const INK = "#1b2432", FAINT = "#5c6777", LINE = "#e3e7ed", GREY = "#cfd5de";

const colourOf = (index) => data.palette[index % data.palette.length];
const nameOf = (id) => clusters.get(id)?.name ?? `cluster ${id}`;
const commas = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const percent = (share) => (share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const isNarrow = (chart) => chart.clientWidth < 600;

function shorten(text, length) {
  const characters = [...text];
  return characters.length > length ? characters.slice(0, length - 1).join("") + "…" : text;
}

// As many of a name's comma-separated parts as fit, and at least the start of the first.
function brief(name, length) {
  const parts = name.split(", ");
  while (parts.length > 1 && parts.join(", ").length > length) parts.pop();
  return shorten(parts.join(", "), length);
}

// A cluster's id and name. One that nothing describes is named by its id already.
const numbered = (id, name) => (name === `cluster ${id}` ? name : `${id} ${name}`);

// Plotly reads tags and entities in every text, so a user's text passes through here. It also
// never goes into a hovertemplate or texttemplate, where "%{...}" would be read.
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// A hover label: a bold title, broken into lines, and plain lines below it.
function hover(title, ...lines) {
  const broken = title.match(/.{1,44}(?:\s|$)|.{1,44}/gsu) ?? [];
  return [...broken.map((line) => `<b>${plain(line)}</b>`), ...lines.map(plain)].join("<br>");
}

function draw(chart, traces, layout, buttons = []) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };
  const axis = { gridcolor: LINE, zeroline: false, automargin: true, fixedrange: true };
  const common = {
    font,
    height: 300,
    margin: { l: 0, r: 10, t: 10, b: 0 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: GREY, align: "left", font },
    modebar: { bgcolor: "rgba(255,255,255,0.8)", color: "#9aa3b0", activecolor: INK },
  };
  const axes = { xaxis: { ...axis, ...layout.xaxis }, yaxis: { ...axis, ...layout.yaxis } };
  const config = {
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    modeBarButtons: [[...buttons, "toImage"]],
    toImageButtonOptions: { filename: chart.id, scale: 2 },
  };
  return Plotly.react(chart, traces, { ...common, ...layout, ...axes, width: chart.clientWidth }, config);
}

// Draw a figure, if the page has it, now and whenever its width changes.
function figure(name, render) {
  const chart = document.getElementById(`${name}-chart`);
  if (!chart) return;
  let width = chart.clientWidth;
  render(chart);
  addEventListener("resize", () => {
    if (width !== chart.clientWidth) render(chart);
    width = chart.clientWidth;
  });
}
