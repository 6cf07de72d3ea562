// The controls, and what follows from them.

const FIGURES = {
  time_s: "Time",
  tokens_per_s: "Tokens a second",
  ttft_ms: "First token, ms",
  power_w: "Power, W",
  area_mm2: "Area, mm²",
  cost_usd: "Cost to make, USD",
};
const SLIDER_STEPS = 120;

const byId = (id) => document.getElementById(id);
const contents = await unpacked(byId("contents").textContent);
const {controls} = contents;
const model = modelOf(contents.model, controls.length);
const startValues = controls.map((each) => each.value);
const start = model(startValues);
let values = [...startValues];
let pinned = null;

function isAllowed({bounds: [low, high], whole}, value) {
  return value >= low && value <= high && (!whole || Number.isInteger(value));
}

/** The values that a slider steps through: those that designers build, or else even ratios. */
function stopsOf({slider: [low, high], natural, whole, value}) {
  const least = low || high / 64;
  const even = Array.from({length: SLIDER_STEPS + 1}, (_, step) => least * (high / least) ** (step / SLIDER_STEPS));
  const stops = natural ?? [low, ...even].map((each) => (whole ? Math.round(each) : +each.toPrecision(3)));
  return [...new Set([...stops, value])].sort((a, b) => a - b);
}

function controlOf(control, place) {
  const stops = stopsOf(control).filter((each) => isAllowed(control, each));
  const slider = element("input", {type: "range", min: 0, max: stops.length - 1, "aria-label": control.path});
  const field = element("input", {type: "number", name: control.path, id: `field-${place}`, step: control.whole ? 1 : "any"});
  const label = element("label", {for: field.id}, control.path, element("small", {}, control.noun));
  const row = element("div", {class: "control"}, label, slider, field);

  function show() {
    const distances = stops.map((each) => Math.abs(each - values[place]));
    slider.value = distances.indexOf(Math.min(...distances));
    slider.setAttribute("aria-valuetext", values[place]);
    if (field.valueAsNumber !== values[place]) field.value = values[place];
    field.removeAttribute("aria-invalid");
    row.classList.toggle("changed", values[place] !== control.value);
  }

  function take(value) {
    if (isAllowed(control, value)) {
      values[place] = value;
      show();
    } else {
      field.setAttribute("aria-invalid", "true");
    }
    update();
  }

  slider.addEventListener("input", () => take(stops[slider.value]));
  field.addEventListener("input", () => take(field.valueAsNumber));
  row.addEventListener("change", keepInAddress);
  return {row, field, show};
}

function elasticities(found, at) {
  return found.slopes.map((slope, place) => (slope * at[place]) / found.metrics.time_s || 0);
}

/** Fill in a sentence of buildability.py, whose fields are Python's. */
function sentenceOf(name, amounts) {
  let next = 0;
  return contents.needs[name].replace(/\{[^}]*\}/g, (field) => (field.includes("%") ? percent : number)(amounts[next++]));
}

function faultsOf(found) {
  const faults = controls
    .filter((_, place) => views[place].field.hasAttribute("aria-invalid"))
    .map(({path, whole, bounds}) => `${path} must be a ${whole ? "whole " : ""}number from ${bounds.map(number).join(" to ")}. Its last value is used.`);
  if (!found.fits) {
    const needed = found.metrics.memory_needed_bytes;
    const memory = needed ? ` It needs ${number(needed / 1e9)} GB of memory.` : "";
    faults.push(`Does not fit: the chip cannot hold or carry this work, or its sizes contradict each other.${memory}`);
  }
  for (const [name, [amount, most]] of Object.entries(found.needs)) {
    if (amount > most) faults.push(`Cannot be built. ${sentenceOf(name, [amount, most])}`);
  }
  return faults;
}

function resultRows(found) {
  const others = Object.entries({Start: start, Pinned: pinned}).filter(([, each]) => each);
  const cell = (text) => element("td", {}, text);
  const rows = [element("tr", {}, ...["", "Now", ...others.map(([name]) => name)].map((each) => element("th", {}, each)))];
  for (const [name, label] of Object.entries(FIGURES).filter(([each]) => each in found.metrics)) {
    const text = (each) => (name === "time_s" ? duration : number)(each.metrics[name]);
    const now = element("output", {name, "data-value": found.metrics[name]}, text(found));
    rows.push(element("tr", {}, element("th", {}, label), cell(now), ...others.map(([, each]) => cell(text(each)))));
  }
  const interval = (each) => cell(contents.interval.map((end) => duration(end * each.metrics.time_s)).join(" to "));
  const intervals = [found, ...others.map(([, each]) => each)].map(interval);
  rows.splice(2, 0, element("tr", {}, element("th", {}, "90% interval"), ...intervals));
  return rows;
}

function update() {
  const found = model(values);
  const [bottleneck, meaning] = contents.resources[found.bottleneck];
  byId("bottleneck").textContent = `Bottleneck: ${bottleneck} (${meaning})`;
  byId("faults").replaceChildren(...faultsOf(found).map((each) => element("li", {}, each)));
  byId("results").replaceChildren(...resultRows(found));
  const dies = values[controls.findIndex((each) => each.path === "dies")];
  byId("diagram").replaceChildren(diagram(dies, found.utilization, bottleneck));
  const worth = elasticities(found, values).map((each, place) => [controls[place].path, each]);
  const parts = Object.keys(FIGURES).filter((name) => name in found.breakdown);
  byId("bars").replaceChildren(
    bars("Change of the time for 1% more", worth, (each) => `${each > 0 ? "+" : ""}${each.toFixed(2)}%`),
    ...parts.map((name) => bars(FIGURES[name], Object.entries(found.breakdown[name]), name === "time_s" ? duration : number)),
  );
}

function keepInAddress() {
  const changed = controls.map(({path}, place) => [path, values[place]]).filter(([, each], place) => each !== startValues[place]);
  history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
}

function load(fragment) {
  const given = new URLSearchParams(fragment);
  values = controls.map((each) => {
    const value = Number(given.get(each.path) || NaN);
    return isAllowed(each, value) ? value : each.value;
  });
  views.forEach((each) => each.show());
  update();
}

function saveChip() {
  const pieces = contents.file.map((piece) => {
    if (typeof piece === "string") return piece;
    const place = controls.findIndex((each) => each.path === piece[0]);
    return values[place] === startValues[place] ? piece[1] : String(values[place]);
  });
  const href = URL.createObjectURL(new Blob(pieces, {type: "application/toml"}));
  element("a", {href, download: `${contents.chip}-variant.toml`}).click();
}

const views = controls.map(controlOf);
const influence = elasticities(start, startValues).map(Math.abs);
const order = controls.map((_, place) => place).sort((a, b) => influence[b] - influence[a]);
byId("controls").append(...order.map((place) => views[place].row));
document.title = document.querySelector("h1").textContent = contents.lines[0];
byId("inputs").textContent = contents.lines.slice(1).join(" ");
byId("notes").append(...contents.notes.map((each) => element("li", {}, each)));
byId("search").addEventListener("input", ({target}) => {
  for (const {row} of views) row.hidden = !row.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
});
byId("reset").addEventListener("click", () => {
  load("");
  keepInAddress();
});
byId("pin").addEventListener("click", () => {
  pinned = model(values);
  update();
});
byId("save").addEventListener("click", saveChip);
addEventListener("hashchange", () => load(location.hash.slice(1)));
load(location.hash.slice(1));
document.body.dataset.drawn = "yes";
