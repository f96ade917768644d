// TextEncoder and TextDecoder.
//
// The scripts in this folder are joined, this one first, into one function whose parameter is `host` (see main.c).

// A program may declare a global with one of these names.
const {
  Array, ArrayBuffer, BigInt, Boolean, DataView, Date, DOMException, Error, Int8Array, JSON, Map, Math, Number, Object,
  Promise, Proxy, RangeError, RegExp, Set, SharedArrayBuffer, String, Symbol, TypeError, Uint8Array, Uint16Array,
} = globalThis;

// provide adds properties as the built-in ones are: replaceable, and not enumerable.
function provide(target, properties) {
  for (const [name, value] of Object.entries(properties)) {
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
  }
}

const isBuffer = (value) => value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;

function asBytes(data) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (isBuffer(data)) return new Uint8Array(data);
  throw new TypeError("expected an ArrayBuffer or a typed array, such as a Uint8Array");
}

const toUTF8 = (text) => host.encode(String(text).toWellFormed());

function fromCodeUnits(units) {
  let text = "";
  for (let i = 0; i < units.length; i += 8192) text += String.fromCharCode(...units.slice(i, i + 8192));
  return text;
}

// Each decoder returns the text and how many bytes at the end began a character without finishing it.
// It calls invalid() for what to put in place of a bad sequence.

function decodeUTF8(bytes, invalid) {
  const quick = host.decode(bytes);
  if (!quick.includes("\ufffd") && quick.isWellFormed() && host.encode(quick).length === bytes.length) return [quick, 0];
  let text = "";
  let start = 0;
  for (let i = 0; i < bytes.length; ) {
    const lead = bytes[i];
    const length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    let low = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
    let high = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
    let seen = 1;
    for (; seen < length && bytes[i + seen] >= low && bytes[i + seen] <= high; seen++) (low = 0x80), (high = 0xbf);
    if (seen !== length) {
      text += host.decode(bytes.subarray(start, i));
      if (length && i + seen === bytes.length) return [text, seen];
      text += invalid();
      start = i + seen;
    }
    i += seen;
  }
  return [text + host.decode(bytes.subarray(start)), 0];
}

const decodeUTF16 = (littleEndian) => (bytes, invalid) => {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const units = Array.from({ length: bytes.length >> 1 }, (_, i) => view.getUint16(2 * i, littleEndian));
  if (units.at(-1) >> 10 === 0x36) units.pop();
  return [fromCodeUnits(units).replace(/\p{Surrogate}/gu, invalid), bytes.length - 2 * units.length];
};

const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
const decode1252 = (bytes) => [fromCodeUnits(bytes).replace(/[\x80-\x9f]/g, (c) => WINDOWS_1252[c.charCodeAt(0) - 0x80]), 0];

const ENCODINGS = [
  { name: "utf-8", labels: /^utf-?8$/, decode: decodeUTF8 },
  { name: "utf-16le", labels: /^utf-16(le)?$/, decode: decodeUTF16(true) },
  { name: "utf-16be", labels: /^utf-16be$/, decode: decodeUTF16(false) },
  { name: "windows-1252", labels: /^(windows-1252|cp1252|latin1|iso-?8859-1|(us-)?ascii)$/, decode: decode1252 },
];

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return toUTF8(text);
  }

  encodeInto(text, destination) {
    const bytes = toUTF8(text);
    let written = Math.min(bytes.length, destination.length);
    while (bytes[written] >> 6 === 2) written--;
    destination.set(bytes.subarray(0, written));
    return { read: host.decode(bytes.subarray(0, written)).length, written };
  }
}

class TextDecoder {
  #decode;
  #unfinished = [];
  #started = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    const encoding = ENCODINGS.find((e) => e.labels.test(String(label).trim().toLowerCase()));
    if (!encoding) throw new RangeError(`TextDecoder has no "${label}", only ${ENCODINGS.map((e) => e.name).join(", ")}; Python has more`);
    this.#decode = encoding.decode;
    Object.assign(this, { encoding: encoding.name, fatal, ignoreBOM });
  }

  decode(data = new Uint8Array(), { stream = false } = {}) {
    let bytes = asBytes(data);
    if (this.#unfinished.length) bytes = new Uint8Array([...this.#unfinished, ...bytes]);
    const invalid = () => {
      if (this.fatal) throw new TypeError(`the data is not valid ${this.encoding}`);
      return "\ufffd";
    };
    const first = !this.#started;
    this.#unfinished = [];
    let [text, unfinished] = this.#decode(bytes, invalid);
    this.#started = stream && (this.#started || text !== "");
    if (stream) this.#unfinished = bytes.slice(bytes.length - unfinished);
    else if (unfinished) text += invalid();
    return first && !this.ignoreBOM && text[0] === "\ufeff" ? text.slice(1) : text;
  }
}

provide(globalThis, { TextEncoder, TextDecoder });
