// Random bytes, hashes and HMAC, as Node and as browsers offer them, and the require that finds them.

// Each has its number in main.c, and the size of its block.
const HASHES = { __proto__: null, md5: [0, 64], sha1: [1, 64], sha256: [2, 64], sha384: [3, 128], sha512: [4, 128] };

function hashNamed(name) {
  const hash = HASHES[String(name?.name ?? name).toLowerCase().replace("-", "")];
  if (!hash) throw new TypeError(`there is no hash ${inspect(name)} here; use one of ${Object.keys(HASHES).join(", ")}, or Python's hashlib`);
  return hash;
}

const digest = ([number], parts) => host.digest(number, parts.length === 1 ? parts[0] : Buffer.concat(parts));

// RFC 2104.
function hmac(hash, key, parts) {
  const block = new Uint8Array(hash[1]);
  block.set(key.length > block.length ? digest(hash, [key]) : key);
  return digest(hash, [block.map((byte) => byte ^ 0x5c), digest(hash, [block.map((byte) => byte ^ 0x36), ...parts])]);
}

// inputBytes copies bytes, since the program may change them before they are hashed.
function inputBytes(data, encoding) {
  if (typeof data === "string") return bytesOf(data, encoding);
  if (ArrayBuffer.isView(data) || isBuffer(data)) return asBytes(data).slice();
  throw new TypeError(`expected text or bytes, and got ${data === null ? "null" : typeof data}; use JSON.stringify or String first`);
}

class Hash {
  #finish;
  #parts = [];

  constructor(finish) {
    this.#finish = finish;
  }

  update(data, encoding) {
    this.#open().push(inputBytes(data, encoding));
    return this;
  }

  digest(encoding) {
    const bytes = new Buffer(this.#finish(this.#open()));
    this.#parts = null;
    return encoding && encoding !== "buffer" ? bytes.toString(encoding) : bytes;
  }

  #open() {
    if (!this.#parts) throw new Error("Digest already called");
    return this.#parts;
  }
}

// lacking makes each of these names say that it is absent.
function lacking(object, path, names) {
  for (const name of names.split(" ")) {
    provide(object, { [name]() { throw new TypeError(`${path}.${name} is not available; there are only hashes, HMAC and random bytes`); } });
  }
}

const hmacKeys = new WeakMap();

function sign(algorithm, key, data) {
  if (!hmacKeys.has(key) || !/^hmac$/i.test(algorithm?.name ?? algorithm)) throw new TypeError('write: crypto.subtle.sign("HMAC", key, data), with a key from importKey');
  return hmac(...hmacKeys.get(key), [asBytes(data)]);
}

const subtle = {
  digest: async (algorithm, data) => digest(hashNamed(algorithm), [asBytes(data)]).buffer,
  async importKey(format, data, algorithm, extractable, usages) {
    if (format !== "raw" || !/^hmac$/i.test(algorithm?.name)) {
      throw new TypeError('there are only HMAC keys; write: crypto.subtle.importKey("raw", bytes, {name: "HMAC", hash: "SHA-256"}, false, ["sign"])');
    }
    const key = { type: "secret", algorithm, extractable, usages };
    hmacKeys.set(key, [hashNamed(algorithm.hash), asBytes(data).slice()]);
    return key;
  },
  sign: async (algorithm, key, data) => sign(algorithm, key, data).buffer,
  verify: async (algorithm, key, signature, data) => Buffer.compare(sign(algorithm, key, data), asBytes(signature)) === 0,
};
lacking(subtle, "crypto.subtle", "encrypt decrypt generateKey exportKey deriveBits deriveKey wrapKey unwrapKey");

const crypto = {
  subtle,
  getRandomValues(array) {
    if (!isTypedArray(array) || array[Symbol.toStringTag].startsWith("Float")) throw new TypeError("getRandomValues needs a typed array of integers");
    host.random(asBytes(array));
    return array;
  },
  randomUUID() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return Array.from(bytes, hex).join("").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
  randomBytes: (size) => crypto.getRandomValues(new Buffer(size)),
  createHash(name) {
    const hash = hashNamed(name);
    return new Hash((parts) => digest(hash, parts));
  },
  createHmac(name, key) {
    const [hash, bytes] = [hashNamed(name), inputBytes(key)];
    return new Hash((parts) => hmac(hash, bytes, parts));
  },
  hash: (name, data, encoding = "hex") => crypto.createHash(name).update(data).digest(encoding),
  timingSafeEqual(a, b) {
    const [left, right] = [asBytes(a), asBytes(b)];
    if (left.length !== right.length) throw new RangeError("Input buffers must have the same byte length");
    return left.reduce((differences, byte, i) => differences | (byte ^ right[i]), 0) === 0;
  },
};
provide(crypto, { webcrypto: crypto });
lacking(crypto, "crypto", "createCipheriv createDecipheriv createSign createVerify sign verify generateKeyPairSync pbkdf2Sync scryptSync");

const MODULES = { __proto__: null, crypto, buffer: { Buffer } };
const NO_MODULES = 'There are no modules or packages here but require("crypto") and require("buffer"): ' +
  "use the language's built-ins, or Python and its standard library.";

function require(name) {
  const module = MODULES[String(name).replace(/^node:/, "")];
  if (!module) throw new Error(`could not load module '${name}'`);
  return module;
}

provide(globalThis, { crypto, require });
