// Runs the table of model_table.py. Every value is a float32 as in Python, and a test's result is 0 or 1.

const oneFloat = new Float32Array(1);
const itsBits = new Int32Array(oneFloat.buffer);

function roundHalfToEven(value) {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

function exponentOf(value) {
  oneFloat[0] = value;
  return ((itsBits[0] >> 23) & 255) - 127;
}

function powerOfTwo(exponent) {
  itsBits[0] = (exponent + 127) << 23;
  return oneFloat[0];
}

const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  abs: Math.abs,
  sqrt: Math.sqrt,
  floor: Math.floor,
  ceil: Math.ceil,
  round: roundHalfToEven,
  pow: Math.pow,
  rem: (a, b) => a % b,
  larger: (a, b) => (a > b ? a : b),
  smaller: (a, b) => (a <= b ? a : b),
  max: (a, b) => Math.max(a, b),
  min: (a, b) => Math.min(a, b),
  lt: (a, b) => +(a < b),
  le: (a, b) => +(a <= b),
  eq: (a, b) => +(a === b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  not: (a) => 1 - a,
  select: (test, a, b) => (test ? a : b),
  float: (a) => a,
  exponent: exponentOf,
  power_of_two: powerOfTwo,
};

function withValues(places, valueAt) {
  if (typeof places === "number") return valueAt(places);
  if (Array.isArray(places)) return places.map((each) => withValues(each, valueAt));
  return Object.fromEntries(Object.entries(places).map(([name, each]) => [name, withValues(each, valueAt)]));
}

/** Return the function from the controls' values to the model's results. */
export function modelOf(table, inputCount) {
  const first = inputCount + table.constants.length;
  const values = new Float32Array(first + table.steps.length);
  new Int32Array(values.buffer).set(table.constants, inputCount);
  const operations = table.kinds.map((kind) => OPERATIONS[kind]);
  const [a, b, c] = table.operands;
  return (inputs) => {
    values.set(inputs);
    for (let step = 0, at = first; step < table.steps.length; step++, at++) {
      values[at] = operations[table.steps[step]](values[at - a[step]], values[at - b[step]], values[at - c[step]]);
    }
    return withValues(table.results, (place) => values[table.outputs[place]]);
  };
}

export async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
