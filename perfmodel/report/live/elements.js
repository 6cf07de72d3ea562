// Elements and numbers. Text is only ever appended as text, so users' names cannot become markup.

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function element(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function number(value) {
  return value.toLocaleString("en", {maximumSignificantDigits: 4, notation: value < 1e7 ? "standard" : "compact"});
}

export function duration(seconds) {
  const [unit, size] = [["s", 1], ["ms", 1e-3], ["µs", 1e-6]].find(([, each]) => seconds >= each) ?? ["ns", 1e-9];
  return `${number(seconds / size)} ${unit}`;
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

/** `entries` are pairs of a name and an amount. The largest few are shown. */
export function bars(heading, entries, format) {
  const shown = entries.filter(([, amount]) => amount).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a)).slice(0, 7);
  const rows = shown.map(([name, amount]) => {
    const bar = element("div", {style: `width: ${100 * Math.abs(amount / shown[0][1])}%`});
    return element("div", {class: "bar"}, element("span", {}, name), bar, element("span", {}, format(amount)));
  });
  return element("div", {}, element("h2", {}, heading), ...rows);
}

export function byId(id) {
  return document.getElementById(id);
}
