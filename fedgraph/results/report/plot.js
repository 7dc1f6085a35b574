// What the figures share: the data, safe text, and one way to draw.
"use strict";

const data = JSON.parse(byId("data").textContent);
const clusters = new Map(data.clusters.map((cluster) => [cluster.id, cluster]));
// These suit the light theme and the dark one. The style sheet colours the figures' text.
const LINE = "rgba(128,140,160,0.22)", GREY = "#8a94a4", BLUE = "#3b82d6", CLEAR = "rgba(0,0,0,0)";
const NO_MARGIN = { l: 0, r: 0, t: 0, b: 0 };

const colourOf = (index) => (index === null ? GREY : data.palette[index]);
const profileOf = (id) => byId(`cluster-${id}`) && `#cluster-${id}`;
const isPaper = () => document.documentElement.classList.contains("paper");
const font = () => ({ family: getComputedStyle(document.body).fontFamily, size: isPaper() ? 10 : 12 });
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
const numbered = (id) => (nameOf(id) === `cluster ${id}` ? nameOf(id) : `${id} ${nameOf(id)}`);

const ruler = element("canvas", {}).getContext("2d");

function widthOf(text) {
  const { size, family } = font();
  ruler.font = `${size}px ${family}`;
  return ruler.measureText(text).width;
}

// As much of a name as fits into so many pixels.
function fitting(name, pixels) {
  let length = name.length;
  while (length > 2 && widthOf(brief(name, length)) > pixels) length--;
  return brief(name, length);
}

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

// A cluster's name in a figure. A click on it leads to the cluster's profile.
function nameLabel(id, text, place) {
  return { name: `${id}`, text: plain(text).replace(/^\d+/, "<b>$&</b>"), captureevents: Boolean(profileOf(id)), showarrow: false, borderpad: 0, ...place };
}

function draw(chart, traces, layout) {
  const axis = { gridcolor: LINE, zeroline: false, automargin: true, fixedrange: true };
  const common = {
    font: font(),
    width: chart.clientWidth,
    height: isPaper() ? 200 : 300,
    margin: { l: 0, r: 10, t: 10, b: 0 },
    paper_bgcolor: CLEAR,
    plot_bgcolor: CLEAR,
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left", font: font() },
  };
  const axes = { xaxis: { ...axis, ...layout.xaxis }, yaxis: { ...axis, ...layout.yaxis } };
  const config = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
  Plotly.react(chart, traces, { ...common, ...layout, ...axes }, config);
}

// Draw a figure, if the page has it, now and whenever its width changes.
function figure(name, render) {
  const chart = byId(`${name}-chart`);
  if (!chart) return null;
  // Plotly would take a swipe for a drag. Kept from it, a swipe scrolls the page and a tap is a click.
  chart.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  onLayout(() => render(chart));
  chart.on("plotly_clickannotation", ({ annotation }) => (location.hash = profileOf(annotation.name)));
  return chart;
}
