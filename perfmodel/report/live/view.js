// The view's state: which variant is shown, its controls' values, and the design that is pinned.

import {controlOf, isAllowed} from "./controls.js";
import {byId, element} from "./elements.js";
import {elasticities, showResults} from "./results.js";
import {modelOf, unpacked} from "./tape.js";

const variants = (await unpacked(byId("contents").textContent)).map(withModel);
let shown = variants[0];
let views = [];
let pinned = null;

function withModel(contents) {
  const model = modelOf(contents.model, contents.controls.length);
  const resultsAt = (values) => ({...model(values), interval: contents.interval});
  const names = {...contents.choices, ...(contents.work && {work: contents.work})};
  return {...contents, resultsAt, names, start: resultsAt(contents.controls.map((each) => each.value))};
}

function current() {
  return shown.resultsAt(views.map((each) => each.value()));
}

function update() {
  const first = variants.find((each) => each.work === shown.work);
  showResults(shown, views, current(), {Start: first.start, Pinned: pinned});
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  for (const {row} of views) row.hidden = !row.textContent.toLowerCase().includes(wanted);
}

/** Lay out a variant's controls, with the most influential first. */
function show(variant) {
  shown = variant;
  views = shown.controls.map((each) => controlOf(each, update));
  const values = views.map((each) => each.value());
  const influence = elasticities(shown.start, values).map(Math.abs);
  const order = views.map((_, place) => place).sort((a, b) => influence[b] - influence[a]);
  byId("controls").replaceChildren(...order.map((place) => views[place].row));
  byId("notes").replaceChildren(...shown.notes.map((each) => element("li", {}, each)));
  byId("variant").selectedIndex = variants.indexOf(shown);
  search();
}

/** In a notebook's frame there is no address to keep it in. */
function keepInAddress() {
  const changed = views.filter((each) => each.value() !== each.control.value);
  const entries = [...Object.entries(shown.names), ...changed.map((each) => [each.control.path, each.value()])];
  if (location.protocol !== "about:") history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

function load(fragment) {
  const given = new URLSearchParams(fragment);
  if (!given.has("work")) given.set("work", shown.work);
  const isNamed = ({names}) => Object.entries(names).every(([path, name]) => (given.get(path) ?? name) === name);
  show(variants.find(isNamed) ?? variants[0]);
  for (const {control, set} of views) {
    const inMix = control.path.replace("workload.", () => `workload.${shown.work}.`);
    const value = Number(given.get(inMix) || given.get(control.path) || Number.NaN);
    set(isAllowed(control, value) ? value : control.value);
  }
  update();
}

function saveChip() {
  const pieces = shown.file.map((piece) => {
    if (typeof piece === "string") return piece;
    const [path, unchanged] = piece;
    const view = views.find((each) => each.control.path === path);
    return view.value() === view.control.value ? unchanged : String(view.value());
  });
  const href = URL.createObjectURL(new Blob(pieces, {type: "application/toml"}));
  element("a", {href, download: `${shown.chip}-variant.toml`}).click();
}

function titleOf({names}) {
  return Object.entries(names)
    .map(([path, name]) => `${path} = ${name}`)
    .join(", ");
}

function loadAndKeep(fragment) {
  load(fragment);
  keepInAddress();
}

byId("variant").append(...variants.map((each) => element("option", {}, titleOf(each))));
byId("variant").hidden = variants.length === 1;
byId("variant").addEventListener("change", ({target}) => loadAndKeep(variants[target.selectedIndex].names));
byId("controls").addEventListener("change", keepInAddress);
byId("search").addEventListener("input", search);
byId("reset").addEventListener("click", () => loadAndKeep(""));
byId("pin").addEventListener("click", () => {
  pinned = current();
  update();
});
byId("save").addEventListener("click", saveChip);
addEventListener("hashchange", () => load(location.hash.slice(1)));
load(location.hash.slice(1));
byId("live").dataset.drawn = "yes";
