// A parameter's slider and number field.

import {element} from "./elements.js";

const SLIDER_STEPS = 120;

export function isAllowed({bounds: [low, high], whole}, value) {
  return value >= low && value <= high && (!whole || Number.isInteger(value));
}

/** The values that a slider steps through: those that designers build, or else even ratios. */
function stopsOf({slider: [low, high], natural, whole, value}) {
  const least = low || high / 64;
  const even = Array.from({length: SLIDER_STEPS + 1}, (_, step) => least * (high / least) ** (step / SLIDER_STEPS));
  const stops = natural ?? [low, ...even].map((each) => (whole ? Math.round(each) : +each.toPrecision(3)));
  return [...new Set([...stops, value])].sort((a, b) => a - b);
}

/** `onChange` is called after each edit. One that is not allowed marks the field, and leaves the value as it was. */
export function controlOf(control, onChange) {
  const {path, noun, whole} = control;
  const stops = stopsOf(control).filter((each) => isAllowed(control, each));
  const slider = element("input", {type: "range", min: 0, max: stops.length - 1, "aria-label": path});
  const field = element("input", {type: "number", name: path, id: `field-${path}`, step: whole ? 1 : "any"});
  const label = element("label", {for: field.id}, path, element("small", {}, noun));
  const row = element("div", {class: "control"}, label, slider, field);
  let value = control.value;

  function set(next) {
    value = next;
    const distances = stops.map((each) => Math.abs(each - value));
    slider.value = distances.indexOf(Math.min(...distances));
    slider.setAttribute("aria-valuetext", value);
    if (field.valueAsNumber !== value) field.value = value;
    field.removeAttribute("aria-invalid");
    row.classList.toggle("changed", value !== control.value);
  }

  function take(next) {
    if (isAllowed(control, next)) set(next);
    else field.setAttribute("aria-invalid", "true");
    onChange();
  }

  slider.addEventListener("input", () => take(stops[slider.value]));
  field.addEventListener("input", () => take(field.valueAsNumber));
  return {control, row, set, value: () => value, isInvalid: () => field.hasAttribute("aria-invalid")};
}
