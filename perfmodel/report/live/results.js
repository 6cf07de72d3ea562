// What follows from the controls: the figures, the faults, the diagram and the bars.

import {diagram} from "./diagram.js";
import {bars, byId, duration, element, number, percent} from "./elements.js";

const FIGURES = {
  time_s: "Time",
  tokens_per_s: "Tokens a second",
  ttft_ms: "First token, ms",
  model_parameters: "Model parameters",
  power_w: "Power, W",
  area_mm2: "Area, mm²",
  cost_usd: "Cost to make, USD",
};

export function elasticities(found, at) {
  return found.slopes.map((slope, place) => (slope * at[place]) / found.metrics.time_s || 0);
}

/** Fill in a sentence of buildability.py, whose fields are Python's. */
function sentenceOf(template, amounts) {
  let next = 0;
  return template.replace(/\{[^}]*\}/g, (field) => (field.includes("%") ? percent : number)(amounts[next++]));
}

function faultsOf(contents, views, found) {
  const faults = views
    .filter((each) => each.isInvalid())
    .map(({control: {path, whole, bounds}}) => `${path} must be a ${whole ? "whole " : ""}number from ${bounds.map(number).join(" to ")}. Its last value is used.`);
  if (!found.fits) {
    const needed = found.metrics.memory_needed_bytes;
    const memory = needed ? ` It needs ${number(needed / 1e9)} GB of memory.` : "";
    faults.push(`Does not fit: the chip cannot hold or carry this work, or its sizes contradict each other.${memory}`);
  }
  for (const [name, [amount, most]] of Object.entries(found.needs)) {
    if (amount > most) faults.push(`Cannot be built. ${sentenceOf(contents.needs[name], [amount, most])}`);
  }
  return faults;
}

function resultRows(found, compared) {
  const others = Object.entries(compared).filter(([, each]) => each);
  const cell = (text) => element("td", {}, text);
  const rows = [element("tr", {}, ...["", "Now", ...others.map(([name]) => name)].map((each) => element("th", {}, each)))];
  for (const [name, label] of Object.entries(FIGURES).filter(([each]) => each in found.metrics)) {
    const text = (each) => (name === "time_s" ? duration : number)(each.metrics[name]);
    const now = element("output", {name, "data-value": found.metrics[name]}, text(found));
    rows.push(element("tr", {}, element("th", {}, label), cell(now), ...others.map(([, each]) => cell(text(each)))));
  }
  const interval = (each) => cell(each.interval.map((end) => duration(end * each.metrics.time_s)).join(" to "));
  const intervals = [found, ...others.map(([, each]) => each)].map(interval);
  rows.splice(2, 0, element("tr", {}, element("th", {}, "90% interval"), ...intervals));
  return rows;
}

/** `compared` holds other designs' results by their headings. */
export function showResults(contents, views, found, compared) {
  const {controls} = contents;
  const values = views.map((each) => each.value());
  const [bottleneck, meaning] = contents.resources[found.bottleneck];
  byId("bottleneck").textContent = `Bottleneck: ${bottleneck} (${meaning})`;
  byId("faults").replaceChildren(...faultsOf(contents, views, found).map((each) => element("li", {}, each)));
  byId("results").replaceChildren(...resultRows(found, compared));
  const dies = values[controls.findIndex((each) => each.path === "dies")];
  byId("diagram").replaceChildren(diagram(dies, found.utilization, bottleneck));
  const worth = elasticities(found, values).map((each, place) => [controls[place].path, each]);
  const parts = Object.keys(FIGURES).filter((name) => name in found.breakdown);
  byId("bars").replaceChildren(
    bars("Change of the time for 1% more", worth, (each) => `${each > 0 ? "+" : ""}${each.toFixed(2)}%`),
    ...parts.map((name) => bars(FIGURES[name], Object.entries(found.breakdown[name]), name === "time_s" ? duration : number)),
  );
}
