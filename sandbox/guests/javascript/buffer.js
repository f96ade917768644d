// Node's Buffer, for its encodings.

const fromLatin1 = (text) => Uint8Array.from({ length: text.length }, (_, i) => text.charCodeAt(i));

// Like Node, these skip what does not belong in base64, and stop at what does not belong in hex.
function fromBase64(text) {
  const digits = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z\d+/]+/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

function fromHex(text) {
  const end = text.search(/[^\da-f]/i);
  return Uint8Array.fromHex(text.slice(0, (end < 0 ? text.length : end) & ~1));
}

const LATIN1 = { toBytes: fromLatin1, toText: fromCodeUnits };
const UTF16 = {
  toBytes: (text) => asBytes(Uint16Array.from({ length: text.length }, (_, i) => text.charCodeAt(i))),
  toText: (bytes) => fromCodeUnits(new Uint16Array(bytes.slice(0, bytes.length & ~1).buffer)),
};
const CODECS = {
  __proto__: null,
  utf8: { toBytes: toUTF8, toText: (bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes) },
  base64: { toBytes: fromBase64, toText: (bytes) => bytes.toBase64() },
  base64url: { toBytes: fromBase64, toText: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  hex: { toBytes: fromHex, toText: (bytes) => bytes.toHex() },
  ascii: { toBytes: fromLatin1, toText: (bytes) => fromCodeUnits(bytes.map((byte) => byte & 0x7f)) },
  latin1: LATIN1, binary: LATIN1, utf16le: UTF16, ucs2: UTF16,
};

const findCodec = (encoding) => CODECS[String(encoding).toLowerCase().replace("-", "")];

function codec(encoding) {
  const found = findCodec(encoding ?? "utf8");
  if (!found) throw new TypeError(`Unknown encoding: ${encoding}; use one of ${Object.keys(CODECS).join(", ")}`);
  return found;
}

const bytesOf = (data, encoding) => (typeof data === "string" ? codec(encoding).toBytes(data) : asBytes(data));

class Buffer extends Uint8Array {
  constructor(source, ...rest) {
    if (typeof source === "string") super(bytesOf(source, rest[0]));
    else super(source, ...rest);
  }

  static from(source, ...rest) {
    if (source?.type === "Buffer") return new Buffer(source.data);
    if (typeof source === "string" || isBuffer(source) || source?.length !== undefined) return new Buffer(source, ...rest);
    throw new TypeError("Buffer.from takes text, bytes or an array; for other values, write: Buffer.from(JSON.stringify(value))");
  }

  static alloc(size, value, encoding) {
    return value === undefined ? new Buffer(size) : new Buffer(size).fill(value, 0, size, encoding);
  }

  static allocUnsafe(size) {
    return new Buffer(size);
  }

  static concat(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
    const whole = new Buffer(length);
    let at = 0;
    for (const part of parts) at += Buffer.prototype.copy.call(part, whole, at);
    return whole;
  }

  static byteLength(data, encoding) {
    return bytesOf(data, encoding).length;
  }

  static isBuffer(value) {
    return value instanceof Buffer;
  }

  static isEncoding(name) {
    return Boolean(findCodec(name));
  }

  static compare(a, b) {
    const at = a.findIndex((byte, i) => byte !== b[i]);
    return Math.sign(at < 0 || at >= b.length ? a.length - b.length : a[at] - b[at]);
  }

  toString(encoding, start = 0, end = this.length) {
    return codec(encoding).toText(asBytes(this).subarray(Math.max(start, 0), Math.max(end, 0)));
  }

  toJSON() {
    return { type: "Buffer", data: Array.from(this) };
  }

  equals(other) {
    return Buffer.compare(this, other) === 0;
  }

  compare(other, otherStart, otherEnd, start, end) {
    return Buffer.compare(this.subarray(start, end), other.subarray(otherStart, otherEnd));
  }

  slice(start, end) {
    return this.subarray(start, end);
  }

  copy(target, at = 0, start = 0, end = this.length) {
    const part = asBytes(this).subarray(start, end).subarray(0, Math.max(target.length - at, 0));
    if (part.length) target.set(part, at);
    return part.length;
  }

  write(text, ...rest) {
    const [[at = 0, length = Infinity], encoding] = withEncodingLast(rest);
    const room = this.subarray(at, at + length);
    if (codec(encoding) === CODECS.utf8) return new TextEncoder().encodeInto(text, room).written;
    return new Buffer(text, encoding).copy(room);
  }

  fill(value, ...rest) {
    const [[start, end], encoding] = withEncodingLast(rest);
    if (typeof value === "number") return super.fill(value, start, end);
    const pattern = bytesOf(value, encoding);
    this.subarray(start, end).forEach((_, i, part) => (part[i] = pattern[i % pattern.length]));
    return this;
  }

  indexOf(value, ...rest) {
    const [[start = 0], encoding] = withEncodingLast(rest);
    if (typeof value === "number") return super.indexOf(value, start);
    const wanted = bytesOf(value, encoding);
    if (!wanted.length) return Math.min(start, this.length);
    let at = super.indexOf(wanted[0], start);
    while (at >= 0 && !wanted.every((byte, i) => byte === this[at + i])) at = super.indexOf(wanted[0], at + 1);
    return at;
  }

  lastIndexOf(value, ...rest) {
    const [[start = this.length], encoding] = withEncodingLast(rest);
    if (typeof value === "number") return super.lastIndexOf(value, start);
    return fromCodeUnits(this).lastIndexOf(fromCodeUnits(bytesOf(value, encoding)), start < 0 ? this.length + start : start);
  }

  includes(value, ...rest) {
    return this.indexOf(value, ...rest) >= 0;
  }
}

// Node's methods take an encoding after any number of their optional positions.
const withEncodingLast = (values) => (typeof values.at(-1) === "string" ? [values.slice(0, -1), values.at(-1)] : [values]);

// readUInt16BE, writeDoubleLE and their kind.
for (const type of ["Int8", "Uint8", "Int16", "Uint16", "Int32", "Uint32", "BigInt64", "BigUint64", "Float32", "Float64"]) {
  const size = /\d+/.exec(type)[0] / 8;
  const view = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
  for (const name of new Set([{ Float32: "Float", Float64: "Double" }[type] ?? type, type.replace("Uint", "UInt")])) {
    for (const order of size > 1 ? ["BE", "LE"] : [""]) {
      provide(Buffer.prototype, {
        [`read${name}${order}`](at = 0) { return view(this)[`get${type}`](at, order === "LE"); },
        [`write${name}${order}`](value, at = 0) { return view(this)[`set${type}`](at, value, order === "LE"), at + size; },
      });
    }
  }
}

provide(globalThis, { Buffer });
