// Values on their way in and out: JSON that loses nothing, console, and structuredClone.

const { parse, stringify, rawJSON } = JSON;

const isPlain = (value) => Object.getPrototypeOf(value) === Object.prototype;
const isTypedArray = (value) => ArrayBuffer.isView(value) && !(value instanceof DataView);

// An array of wider elements holds numbers, not data.
const isBinary = (value) => (ArrayBuffer.isView(value) ? !(value.BYTES_PER_ELEMENT > 1) : isBuffer(value));

// toJSON writes a readable form of each value that JSON.stringify would refuse, empty or make null.
function toJSON(result) {
  if (result === undefined) return "null";
  return stringify(result, function (key, value) {
    switch (typeof value) {
      case "string":
        return value.toWellFormed();
      case "number":
        return Number.isFinite(value) ? value : String(value);
      case "bigint":
        return rawJSON(String(value));
      case "undefined":
        return Array.isArray(this) ? "undefined" : undefined;
      case "function":
      case "symbol":
        return inspect(value);
      case "object":
        if (value === null) return this[key] instanceof Date ? "Invalid Date" : null;
        return Array.isArray(value) || isPlain(value) ? value : readable(value);
      default:
        return value;
    }
  });
}

function readable(value) {
  if (value instanceof Map) {
    const object = Object.fromEntries(Array.from(value, ([key, item]) => [typeof key === "string" ? key : inspect(key), item]));
    return Object.keys(object).length === value.size ? object : Array.from(value);
  }
  if (value instanceof Error) return { name: value.name, message: value.message, ...value };
  if (value instanceof RegExp || value instanceof URLSearchParams) return String(value);
  if (value instanceof Promise) return "[Promise: await it to get its value]";
  if (value instanceof Number) return Number.isFinite(value.valueOf()) ? value : String(value);
  if (isBuffer(value) || value instanceof DataView) return Array.from(asBytes(value));
  return value[Symbol.iterator] && !(value instanceof String) ? Array.from(value) : value;
}

function describeError(error) {
  const frames = String(error.stack ?? "").split("\n").filter((line) => line.startsWith("    at "));
  return [`${error.name}: ${error.message}`, ...frames].join("\n");
}

// The text to show for each object that throws when it is read.
const placeholders = new WeakMap();

// inspect shows a value as Node does, but on one line and to any depth.
function inspect(value, parents = []) {
  if (typeof value === "string") return value.includes("'") ? stringify(value) : `'${stringify(value).slice(1, -1).replaceAll('\\"', '"')}'`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return value.name ? `[Function: ${value.name}]` : "[Function (anonymous)]";
  if (typeof value !== "object" || value === null) return Object.is(value, -0) ? "-0" : String(value);
  if (placeholders.has(value)) return placeholders.get(value);
  if (parents.includes(value)) return "[Circular]";
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (value instanceof Error) return parents.length ? `[${value.name}: ${value.message}]` : describeError(value);
  if (value instanceof RegExp || value instanceof URL || value instanceof URLSearchParams) return String(value);

  const inner = [...parents, value];
  const show = (item) => inspect(item, inner);
  const list = (open, items, close) => (items.length ? `${open} ${items.join(", ")} ${close}` : open + close);
  const name = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  if (Array.isArray(value)) return list("[", Array.from(value, show), "]");
  if (isTypedArray(value)) return list(`${name}(${value.length}) [`, Array.from(value, show), "]");
  if (value instanceof Set) return list(`${name}(${value.size}) {`, Array.from(value, show), "}");
  if (value instanceof Map) return list(`${name}(${value.size}) {`, Array.from(value, (pair) => pair.map(show).join(" => ")), "}");
  const fields = Object.entries(value).map(([key, item]) => `${/^[a-z_$][\w$]*$/i.test(key) ? key : show(key)}: ${show(item)}`);
  return list(name === "Object" ? "{" : `${name} {`, fields, "}");
}

const display = (value) => (typeof value === "string" ? value : inspect(value));

const CONVERSIONS = {
  s: display,
  d: (value) => inspect(typeof value === "bigint" ? value : Number(value)),
  i: (value) => inspect(typeof value === "bigint" ? value : Number.parseInt(value)),
  f: (value) => inspect(Number.parseFloat(value)),
  j: (value) => toJSON(value),
  o: (value) => inspect(value),
  O: (value) => inspect(value),
  c: () => "",
};

function formatLine(values) {
  if (typeof values[0] !== "string" || values.length === 1) return values.map(display).join(" ");
  const rest = values.slice(1);
  const first = values[0].replace(/%([sdifjoOc%])/g, (all, c) => (c === "%" ? "%" : rest.length ? CONVERSIONS[c](rest.shift()) : all));
  return [first, ...rest.map(display)].join(" ");
}

function formatTable(data, columns) {
  const rows = Object.entries(data).map(([index, row]) => [index, Object(row) === row ? row : { Values: row }]);
  columns ??= [...new Set(rows.flatMap(([, row]) => Object.keys(row)))];
  const cells = rows.map(([index, row]) => [index, ...columns.map((column) => (column in row ? inspect(row[column]) : ""))]);
  return [["(index)", ...columns], ...cells].map((line) => line.join(" | ")).join("\n");
}

const STDOUT = 1;
const STDERR = 2;

let indent = "";
const counts = new Map();
const startTimes = new Map();

const printer = (stream) => (...values) => {
  const line = formatLine(values).toWellFormed();
  host.write(stream, (indent ? line.replace(/^/gm, indent) : line) + "\n");
};
const log = printer(STDOUT);
const warn = printer(STDERR);
const logTime = (label = "default") => log(`${label}: ${(performance.now() - startTimes.get(label)).toFixed(3)}ms`);

function group(...label) {
  if (label.length) log(...label);
  indent += "  ";
}

const console = {
  log, info: log, debug: log, warn, error: warn, trace: warn,
  dir: (value) => log(inspect(value)),
  table: (data, columns) => log(Object(data) === data ? formatTable(data, columns) : data),
  assert: (ok, ...values) => (ok ? undefined : warn("Assertion failed" + (values.length ? ": " + formatLine(values) : ""))),
  count: (label = "default") => log(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
  countReset: (label = "default") => void counts.delete(label),
  time: (label = "default") => void startTimes.set(label, performance.now()),
  timeLog: logTime, timeEnd: logTime,
  group, groupCollapsed: group,
  groupEnd: () => void (indent = indent.slice(2)),
  clear() {},
};

const UNCLONABLE = [Promise, WeakMap, WeakSet, WeakRef];
const ERROR_TYPES = { __proto__: null, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };

function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol" || UNCLONABLE.some((type) => value instanceof type)) {
    throw new DOMException(`${inspect(value)} could not be cloned`, "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const remember = (copy) => (copies.set(value, copy), copy);

  if (value instanceof Date) return remember(new Date(value.getTime()));
  if (value instanceof RegExp) return remember(new RegExp(value));
  if (value instanceof ArrayBuffer) return remember(value.slice(0));
  if (ArrayBuffer.isView(value)) {
    return remember(new value.constructor(clone(value.buffer, copies), value.byteOffset, value.length ?? value.byteLength));
  }
  if ([Number, String, Boolean, BigInt].some((type) => value instanceof type)) return remember(Object(value.valueOf()));

  let copy;
  if (value instanceof Error) {
    copy = remember(new (ERROR_TYPES[value.name] ?? Error)(value.message));
    provide(copy, { stack: value.stack, ...("cause" in value && { cause: clone(value.cause, copies) }) });
  } else if (value instanceof Map) {
    copy = remember(new Map());
    for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set) {
    copy = remember(new Set());
    for (const item of value) copy.add(clone(item, copies));
  } else {
    copy = remember(Array.isArray(value) ? new Array(value.length) : {});
    for (const [key, item] of Object.entries(value)) {
      Object.defineProperty(copy, key, { value: clone(item, copies), writable: true, enumerable: true, configurable: true });
    }
  }
  return copy;
}

provide(globalThis, { console, structuredClone: (value) => clone(value, new Map()) });
