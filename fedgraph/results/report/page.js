// The page around the figures: it fits a window or a sheet of paper, and saves its parts as pictures.
"use strict";

// Printing unfolds up to so many rows or profiles. 500 clusters would otherwise fill 200 pages.
const MOST_PRINTED = 200;
const PICTURE_SCALE = 3, PICTURE_MARGIN = 16;
// Browsers refuse to make a canvas with a longer side than about this.
const LONGEST_SIDE = 16000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // Strings become text nodes.
  return made;
}

// What must be done again when the page gets another width.
const layouts = [];
let laidOutAt = document.body.clientWidth;

function onLayout(layOut) {
  layouts.push(layOut);
  layOut();
}

function layOutAgain() {
  laidOutAt = document.body.clientWidth;
  layouts.forEach((layOut) => layOut());
}

addEventListener("resize", () => laidOutAt !== document.body.clientWidth && layOutAgain());

// A table that is wider than the page is stacked, and never cut. Without a script, all are.
function fitTables() {
  const tables = all(".stackable:not(details:not([open]) *)");
  tables.forEach((table) => table.classList.remove("stacked"));
  const tooWide = tables.filter((table) => table.offsetWidth > table.parentElement.clientWidth + 1);
  tooWide.forEach((table) => table.classList.add("stacked"));
}

onLayout(fitTables);
document.addEventListener("toggle", fitTables, true);

// Not every browser unfolds what a link leads to.
function reveal() {
  const target = byId(location.hash.slice(1)), fold = target?.closest("details:not([open])");
  if (!fold) return;
  fold.open = true;
  target.scrollIntoView();
}

addEventListener("hashchange", reveal);
reveal();

// Lay the page out for a sheet of A4, and return a function that undoes it.
function toPaper(unfolded) {
  const { classList } = document.documentElement, top = scrollY;
  const turn = (on) => {
    classList.toggle("paper", on);
    unfolded.forEach((fold) => (fold.open = on));
    layOutAgain();
  };
  turn(true);
  return () => {
    turn(false);
    scrollTo(0, top);
  };
}

addEventListener("beforeprint", () => {
  const isShort = (fold) => all(".card, table:not(.traits) tbody tr", fold).length <= MOST_PRINTED;
  addEventListener("afterprint", toPaper(all("details:not([open])").filter(isShort)), { once: true });
});
byId("print").onclick = () => print();

// A section as it would be printed, with its title and its legend, inside an SVG image.
function asImage(section) {
  const undo = toPaper([]);
  section.classList.add("picture");
  const [width, height] = [section.offsetWidth, section.offsetHeight].map((side) => side + 2 * PICTURE_MARGIN);
  const rules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules].map((rule) => rule.cssText));
  const body = element("body", {}, element("style", {}, rules.join("\n")), section.cloneNode(true));
  section.classList.remove("picture");
  undo();
  // A user's text may hold characters that XML forbids.
  const content = new XMLSerializer().serializeToString(body).replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "");
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" class="paper" width="${width}" height="${height}">
    <rect width="100%" height="100%" fill="white"/>
    <foreignObject x="${PICTURE_MARGIN}" y="${PICTURE_MARGIN}" width="100%" height="100%">${content}</foreignObject></svg>`;
  return element("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
}

async function savePicture(section) {
  const image = asImage(section);
  await image.decode();
  const scale = Math.min(PICTURE_SCALE, LONGEST_SIDE / image.height);
  const canvas = element("canvas", { width: scale * image.width, height: scale * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((png) => element("a", { href: URL.createObjectURL(png), download: `${section.id}.png` }).click());
}

for (const section of all(".figure")) {
  section.prepend(element("button", { className: "save screen", onclick: () => savePicture(section) }, "Save as picture"));
}
