// Where the clusters' names go on the map. Everything here is in pixels.
"use strict";

// The share of any cluster's points that a label may hide. An id may hide more if it finds no room.
const HIDDEN = [0.002, 0.12];
const GAPS = [4, 12, 22, 34, 48, 64, 82, 105], DIRECTIONS = 12, NEAR = 40;

// One of the points with the most others near it. A mean could lie between two clumps.
function densest(points) {
  const few = points.slice(0, 80);
  const neighbours = few.map((point) => few.filter(({ x, y }) => Math.hypot(x - point.x, y - point.y) < NEAR).length);
  return few[neighbours.indexOf(largest(neighbours))];
}

// Boxes of this size around a point, the nearest first.
function* boxesAround(target, width, height) {
  for (const gap of GAPS) {
    for (let turn = 0; turn < DIRECTIONS; turn++) {
      const angle = 2 * Math.PI * (turn / DIRECTIONS + 0.25);
      const [across, up] = [Math.cos(angle) * (gap + width / 2), Math.sin(angle) * (gap + height / 2)];
      yield { x: target.x + across, y: target.y + up, width, height, target };
    }
  }
}

const overlaps = (box, { x, y, width = 0, height = 0 }) =>
  2 * Math.abs(box.x - x) < box.width + width && 2 * Math.abs(box.y - y) < box.height + height;

// Whether the line from a label to its cluster runs through a box.
const crosses = ({ x, y, target }, box) =>
  target && [1, 2, 3, 4, 5, 6, 7].some((k) => overlaps(box, { x: x + ((target.x - x) * k) / 8, y: y + ((target.y - y) * k) / 8 }));
const clash = (one, other) => overlaps(one, other) || crosses(one, other) || crosses(other, one);

// A label for each cluster, inside the frame and clear of `taken` boxes and of other labels. It is
// the cluster's name where that hides next to no points, and otherwise its id. `groups` has the
// points of every cluster by id, and `ids` are those to label.
function placeNames(groups, ids, frame, taken) {
  const height = font().size + 9, placed = [];
  const isInside = (box) =>
    2 * Math.min(box.x, frame.width - box.x) >= box.width && 2 * Math.min(box.y, frame.height - box.y) >= box.height;
  const hidesLittle = (box, share) =>
    [...groups.values()].every((points) => points.filter((point) => overlaps(box, point)).length <= share * points.length);
  const place = (label, text, share) => {
    const others = [...taken, ...placed.filter((other) => other !== label)];
    for (const box of boxesAround(label.target, widthOf(text) + 12, height)) {
      if (isInside(box) && !others.some((other) => clash(box, other)) && hidesLittle(box, share)) {
        return Object.assign(label, box, { text });
      }
    }
    return null;
  };
  // Every cluster gets its id first, so that one's name does not leave another with no label.
  for (const id of ids) {
    const label = { id, target: densest(groups.get(id)) };
    if (HIDDEN.some((share) => place(label, `${id}`, share))) placed.push(label);
  }
  for (const label of placed) {
    const texts = new Set([36, 22, 16].map((length) => brief(numbered(label.id), length)));
    [...texts].some((text) => place(label, text, HIDDEN[0]));
  }
  return placed;
}
