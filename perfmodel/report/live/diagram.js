// The chip's dies, memory, mesh and links, coloured by the share of the time for which each is held.

import {percent, shape} from "./elements.js";

const MOST_DIES_DRAWN = 8;
const PARTS_OF_A_DIE = {
  Cores: ["compute", "vector", "issue", "lds", "scalar", "transcendental", "texture", "dispatch"],
  SRAM: ["sram", "cache"],
  Mesh: ["noc"],
  DMA: ["dma"],
};
const PARTS_OF_THE_SYSTEM = {"Fixed waits": ["latency", "host"], Links: ["link", "network"], Power: ["power"]};

export function diagram(dies, utilization, bottleneck) {
  const has = (resources) => resources.some((name) => name in utilization);

  function part(label, resources, x, y, width, height) {
    const share = Math.max(...resources.map((name) => utilization[name] ?? 0));
    const limits = resources.includes(bottleneck);
    const outline = {stroke: limits ? "#a81818" : "#8894a0", "stroke-width": limits ? 3 : 1};
    return shape(
      "g", {},
      shape("rect", {x, y, width, height, rx: 3, fill: `hsl(28 95% ${98 - 38 * share}%)`, ...outline}),
      shape("text", {x: x + width / 2, y: y + height / 2 + 4, "text-anchor": "middle"}, `${label} ${percent(share)}`),
    );
  }

  const drawn = Math.min(dies, MOST_DIES_DRAWN);
  const [columns, rows] = drawn > 2 ? [Math.ceil(drawn / 2), 2] : [drawn, 1];
  const pitch = Math.min(660 / columns, 330);
  const width = pitch - (columns > 1 ? 44 : 0);
  const inside = Object.entries(PARTS_OF_A_DIE).filter(([, resources]) => has(resources));
  const height = 8 + 24 * Math.max(inside.length, 1);
  const shapes = [];
  for (let die = 0; die < drawn; die++) {
    const [column, row] = [die % columns, Math.floor(die / columns)];
    const [x, y] = [2 + column * pitch, 30 + row * (height + 26)];
    shapes.push(shape("rect", {x, y, width, height, rx: 5, fill: "#eef1f4", stroke: "#566370"}));
    shapes.push(...inside.map(([label, own], place) => part(label, own, x + 6, y + 6 + 24 * place, width - 12, 20)));
    if (has(["dram"])) shapes.push(part("DRAM", ["dram"], x + 6, row ? y + height + 4 : y - 26, width - 12, 22));
    if (has(["d2d"]) && column) shapes.push(part("", ["d2d"], x - 42, y + height / 2 - 10, 40, 20));
    if (has(["d2d"]) && row) shapes.push(part("UCIe", ["d2d"], x + width / 2 - 40, y - 23, 80, 20));
  }
  const below = 30 + rows * (height + 26) + (rows > 1 ? 10 : -16);
  const outside = Object.entries(PARTS_OF_THE_SYSTEM).filter(([, resources]) => has(resources));
  shapes.push(...outside.map(([label, own], place) => part(label, own, 2 + 140 * place, below, 130, 22)));
  if (dies > drawn) shapes.push(shape("text", {x: 430, y: below + 15}, `${drawn} of ${dies} dies are drawn.`));
  const label = `The chip, whose bottleneck is ${bottleneck}`;
  return shape("svg", {viewBox: `0 0 664 ${below + 26}`, role: "img", "aria-label": label}, ...shapes);
}
