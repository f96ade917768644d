// QuickJS has no Intl, and its locale methods ignore their arguments. These give the
// answers of en-US where that is simple, and otherwise say what is missing.

function missing(method, what, instead) {
  return new RangeError(`${method} here does not support ${what}; ${instead}`);
}

// checkLocale throws unless the locale is en-US and each option is one that accepts allows.
function checkLocale(method, locales, options, accepts, instead) {
  const [locale = "en"] = [locales ?? []].flat();
  if (!/^(en(-US)?|default)$/i.test(locale)) throw missing(method, `the locale "${locale}", only en-US`, instead);
  for (const [name, value] of Object.entries(options ?? {})) {
    if (value !== undefined && !accepts[name]?.test(value)) throw missing(method, `the option ${name}: ${value}`, instead);
  }
}

const CURRENCIES = { USD: "$", EUR: "€", GBP: "£" };
const NUMBER_OPTIONS = {
  style: /^(decimal|percent|currency)$/,
  currency: /^(USD|EUR|GBP)$/,
  useGrouping: /^(true|false)$/,
  minimumFractionDigits: /^1?\d$|^20$/,
  maximumFractionDigits: /^1?\d$|^20$/,
};

// scaled returns number × 10^places as an integer. Like Intl it rounds the shortest
// decimal form, half away from zero, where toFixed rounds the binary value.
function scaled(number, places) {
  const [, whole, fraction = "", exponent = 0] = /(\d+)(?:\.(\d+))?(?:e(.*))?/.exec(String(number));
  const digits = BigInt(whole + fraction);
  const shift = places + Number(exponent) - fraction.length;
  const unit = 10n ** BigInt(Math.abs(shift));
  return shift >= 0 ? digits * unit : (digits + unit / 2n) / unit;
}

function formatNumber(number, locales, options = {}) {
  checkLocale("toLocaleString", locales, options, NUMBER_OPTIONS, "use toFixed, or format() in Python");
  const { style = "decimal", currency, useGrouping = true } = options;
  if (style === "currency" && !currency) throw new TypeError("the currency style needs a currency code");
  const [usualLeast, usualMost] = { decimal: [0, 3], percent: [0, 0], currency: [2, 2] }[style];
  const least = Number(options.minimumFractionDigits ?? Math.min(usualLeast, options.maximumFractionDigits ?? usualLeast));
  const most = Number(options.maximumFractionDigits ?? Math.max(usualMost, least));
  if (least > most) throw new RangeError("minimumFractionDigits is more than maximumFractionDigits");

  let text = number !== number ? "NaN" : "∞";
  if (typeof number === "bigint" || Number.isFinite(number)) {
    const digits = String(scaled(number, most + (style === "percent" ? 2 : 0))).padStart(most + 1, "0");
    const whole = digits.slice(0, digits.length - most);
    const fraction = digits.slice(whole.length).replace(/0+$/, "").padEnd(least, "0");
    text = (useGrouping ? whole.replace(/\B(?=(\d{3})+$)/g, ",") : whole) + (fraction && "." + fraction);
  }
  const sign = number < 0 || Object.is(number, -0) ? "-" : "";
  return sign + (style === "currency" ? CURRENCIES[currency] : "") + text + (style === "percent" ? "%" : "");
}

// Unicode's root collation, which English uses unchanged. collation.py describes the rows.
const FIELD_LIBRARY = 0;
const COLLATION = new Uint32Array(host.read(FIELD_LIBRARY, false).buffer);
const ABSENT = 0xffffffff;

// elementsOf returns the collation elements that the table has for a key, if any.
function elementsOf(key) {
  let [low, high] = [0, COLLATION.length / 2];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (COLLATION[2 * middle] <= key) low = middle + 1;
    else high = middle;
  }
  let at = 2 * (low - 1);
  if (COLLATION[at + 1] === ABSENT) return undefined;
  const elements = [COLLATION[at + 1] + (key - COLLATION[at]) * 0x10000];
  for (at -= 2; COLLATION[at] === key; at -= 2) elements.unshift(COLLATION[at + 1]);
  return elements;
}

const PLAIN = (0x20 << 5) | 2; // no accent, and lower case
const ZERO = elementsOf(0x30)[0] >>> 16;

// What the table leaves out follows all letters, by code point: common Han, other Han, then the rest.
function implicitElements(point) {
  const han = /\p{Unified_Ideograph}/u.test(String.fromCodePoint(point));
  const group = !han ? 0xfbc0 : point >= 0x4e00 && point <= 0xffff ? 0xfb40 : 0xfb80;
  return [((group + (point >> 15)) << 16) | PLAIN, (point | 0x8000) << 16];
}

const knownWeights = new Map();
const codeUnit = (weight) => (weight ? String.fromCharCode(weight) : "");

// weightsOf returns a key's part of a sort key, or null for two characters that are not one letter.
function weightsOf(key) {
  let weights = null;
  const elements = elementsOf(key) ?? (key <= 0x10ffff && implicitElements(key));
  if (elements) {
    weights = { letters: "", accents: "", cases: "" };
    for (const element of elements) {
      weights.letters += codeUnit(element >>> 16);
      weights.accents += codeUnit((element >> 5) & 0x7ff);
      weights.cases += codeUnit(element & 0x1f);
    }
  }
  if (knownWeights.size >= 8192) knownWeights.clear();
  knownWeights.set(key, weights);
  return weights;
}

// A number comes just before the digit 0, and sorts by its length and then its digits.
function numberWeights(number) {
  const digits = Array.from(number, (digit) => weightsOf(digit.codePointAt(0)).letters).join("");
  let start = 0;
  while (digits.charCodeAt(start) === ZERO) start++;
  const length = digits.length - start;
  return { letters: String.fromCharCode(ZERO - 1, 0xffff, length >> 16, length) + digits.slice(start), accents: "\x20", cases: "\x02" };
}

const COMPARE_OPTIONS = { numeric: /^(true|false)$/, sensitivity: /^(base|accent|variant)$/, usage: /^sort$/ };
const COMPARE_INSTEAD = "compare with < and >, which order by code unit";

const DIGITS = /\p{Nd}+/uy;
const sortKeys = { true: new Map(), false: new Map() };

// sortKey returns three strings that order text by its letters, its accents and its case.
function sortKey(text, numeric) {
  const known = sortKeys[numeric];
  if (known.has(text)) return known.get(text);
  let [letters, accents, cases] = ["", "", ""];
  const plain = text.normalize("NFD");
  for (let at = 0; at < plain.length; ) {
    const point = plain.codePointAt(at);
    const next = plain.charCodeAt(at + 1);
    // No pair that is one letter starts with a character below L, or ends with one from ASCII.
    const pair = next > 0x7f && point >= 0x4c && point <= 0xffff ? point * 0x10000 + next : 0;
    let weights = pair && (knownWeights.has(pair) ? knownWeights.get(pair) : weightsOf(pair));
    let length = weights || point > 0xffff ? 2 : 1;
    weights ||= knownWeights.get(point) ?? weightsOf(point);
    if (numeric && (weights.letters.charCodeAt(0) - ZERO) >>> 0 < 10) {
      DIGITS.lastIndex = at;
      const number = DIGITS.exec(plain)?.[0];
      if (number) [weights, length] = [numberWeights(number), number.length];
    }
    letters += weights.letters;
    accents += weights.accents;
    cases += weights.cases;
    at += length;
  }
  if (known.size >= 32768) known.clear();
  known.set(text, [letters, accents, cases]);
  return known.get(text);
}

function compareText(a, b, locales, options) {
  if (locales !== undefined || options !== undefined) checkLocale("localeCompare", locales, options, COMPARE_OPTIONS, COMPARE_INSTEAD);
  if (a === b) return 0;
  const numeric = Boolean(options?.numeric);
  const levels = options?.sensitivity === "base" ? 1 : options?.sensitivity === "accent" ? 2 : 3;
  const left = sortKey(a, numeric);
  const right = sortKey(b, numeric);
  for (let i = 0; i < levels; i++) if (left[i] !== right[i]) return left[i] < right[i] ? -1 : 1;
  return 0;
}

for (const plain of ["toLowerCase", "toUpperCase"]) {
  const method = plain.replace("to", "toLocale");
  provide(String.prototype, {
    [method](locales) {
      checkLocale(method, locales, {}, {}, `use ${plain}`);
      return String(this)[plain]();
    },
  });
}

provide(String.prototype, {
  localeCompare(other, locales, options) { return compareText(String(this), String(other), locales, options); },
});
for (const { prototype } of [Number, BigInt]) {
  provide(prototype, { toLocaleString(locales, options) { return formatNumber(this.valueOf(), locales, options); } });
}
for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  provide(prototype, {
    toLocaleString(locales, options) { return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? "").join(); },
  });
}

const Intl = {};
provide(Intl, {
  NumberFormat: function NumberFormat(locales, options) {
    formatNumber(0, locales, options);
    return { format: (number) => formatNumber(typeof number === "bigint" ? number : Number(number), locales, options) };
  },
  Collator: function Collator(locales, options) {
    compareText("", "", locales, options);
    return { compare: (a, b) => compareText(String(a), String(b), locales, options) };
  },
});
for (const name of ["DisplayNames", "DurationFormat", "ListFormat", "Locale", "PluralRules", "RelativeTimeFormat", "Segmenter"]) {
  Object.defineProperty(Intl, name, {
    get() { throw new TypeError(`Intl.${name} is not available; Intl has only DateTimeFormat, NumberFormat and Collator`); },
  });
}
provide(globalThis, { Intl });
