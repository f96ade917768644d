// Calls to tools. They collect here until the program can go no further, and then go to the host as a round.

const [STREAM_CALL, STREAM_WAIT] = [6, 7];

class ToolError extends Error {
  constructor(message, details) {
    super(message);
    Object.assign(this, details);
  }
}
provide(ToolError.prototype, { name: "ToolError" });

const spelling = (name) => (/^[a-z_$][\w$]*$/i.test(name) ? `tools.${name}` : `tools[${stringify(name)}]`);

let unsent = []; // in the order in which they were started
let firstAnswerField = 0;

// What a tool returns. A real promise would not tell whether anything awaits it.
class PendingCall {
  #call;

  constructor(call) {
    this.#call = call;
    placeholders.set(this, `[a call to ${spelling(call.name)}: await it to get its result]`);
  }

  then(onResult, onError) {
    this.#call.awaited = true;
    return this.#call.promise.then(onResult, onError);
  }

  catch(onError) {
    return this.then(undefined, onError);
  }

  finally(onEnd) {
    return this.then().finally(onEnd);
  }

  static callOf(value) {
    return Object(value) === value && #call in value ? value.#call : undefined;
  }
}

// A property that the class lacks was meant for the call's result.
Object.setPrototypeOf(PendingCall.prototype, new Proxy(Object.create(Promise.prototype), {
  get(_, key, receiver) {
    const call = PendingCall.callOf(receiver);
    if (!call || (typeof key === "symbol" && key !== Symbol.iterator)) return undefined;
    const written = `${spelling(call.name)}(...)`;
    throw new TypeError(`${written} was used without await; write: const result = await ${written}`);
  },
}));

const PREVIEWED = "[previewed call ";
let anyPreviewed = false;

function preview(id) {
  anyPreviewed = true;
  const text = `${PREVIEWED}${id}: not sent, so it has no result]`;
  const refuse = () => {
    throw new TypeError(`call ${id} was only previewed, so it has no result to read; make the calls that do not need its result first`);
  };
  const value = new Proxy({}, {
    get: (_, key) => (key === "then" ? undefined : ["toJSON", "toString", Symbol.toPrimitive].includes(key) ? () => text : refuse()),
    has: refuse,
    ownKeys: refuse,
  });
  placeholders.set(value, text);
  return value;
}

// A result may be made readable, but a request must say what was meant. So this refuses what toJSON would describe.
function strictly(key, value) {
  const type = typeof value;
  if (type === "string") return value.toWellFormed();
  if (type === "bigint") return rawJSON(String(value));
  const absent = type === "undefined" ? Array.isArray(this) : value === null && this[key] instanceof Date;
  if (absent || type === "function" || type === "symbol" || (type === "number" && !Number.isFinite(value))) {
    throw new TypeError(`the argument "${key}" is ${inspect(this[key])}, which JSON cannot hold`);
  }
  if (type !== "object" || value === null) return value;
  if (isBinary(this[key])) throw new TypeError(`the argument "${key}" is bytes, which JSON cannot hold; pass text, such as base64`);
  if (value instanceof Promise) throw new TypeError(`the argument "${key}" is a promise; await it first`);
  return Array.isArray(value) || isPlain(value) ? value : readable(value);
}

function startCall(name, values) {
  const json = stringify(values[0] === undefined ? {} : values[0], strictly);
  if (anyPreviewed && json.includes(PREVIEWED)) {
    throw new TypeError("the arguments hold the result of a call that was only previewed, and so has none");
  }
  if (values.length > 1 || json[0] !== "{") throw new TypeError(`a tool takes one object; write: await ${spelling(name)}({name: value})`);
  // The error is made now, while the stack still shows the line of the call.
  const call = { name, json, awaited: false, error: new ToolError(""), ...Promise.withResolvers() };
  call.promise.catch(() => {}); // it may be awaited rounds later
  unsent.push(call);
  return new PendingCall(call);
}

// likeness is the share of pairs of letters that two names have in common.
function likeness(a, b) {
  const [left, right] = [a, b].map((name) => new Set(Array.from(`${name}$`.toLowerCase(), (c, i) => (name[i - 1] ?? "^").toLowerCase() + c)));
  return left.intersection(right).size / left.union(right).size;
}

function provideTools(names, field) {
  firstAnswerField = field;
  const functions = Object.fromEntries(names.map((name) => [name, (...values) => startCall(name, values)]));
  const tools = new Proxy(functions, {
    get(_, key) {
      if (typeof key === "symbol" || key in functions || key === "then" || key === "toJSON") return functions[key];
      const near = names.map((name) => [likeness(name, key), name]).sort(([a], [b]) => b - a).slice(0, 5);
      throw new TypeError(`there is no ${spelling(key)}; the nearest are ${near.map(([, name]) => spelling(name)).join(", ")}`);
    },
  });
  provide(globalThis, { tools });
}

const waitsForCall = () => unsent.some((call) => call.awaited);

// runRound hands over calls and delivers their answers. If there are none yet, the host ends the instance.
// Once the program has its result, a call that nothing awaits stays behind.
function runRound(haveResult, onArrival) {
  const calls = unsent.filter((call) => call.awaited || !haveResult);
  unsent = unsent.filter((call) => !call.awaited && haveResult);
  for (const { name, json } of calls) host.write(STREAM_CALL, `${name}\n${json}`);
  host.write(STREAM_WAIT, "");
  onArrival();
  host.readJSON(firstAnswerField).forEach(([id, status, reason], i) => {
    const call = calls[i];
    const result = status === "previewed" ? preview(id) : host.readJSON(firstAnswerField + 1 + i);
    if (status === "succeeded" || status === "previewed") {
      call.resolve(result);
    } else {
      provide(call.error, { message: `call ${id} to ${call.name} ended as ${status}${reason && ": " + reason}` });
      call.reject(Object.assign(call.error, { id, status, reason, result }));
    }
    calls[i] = null;
    host.runJobs();
  });
}

// refuseForgotten throws if a call was started that nothing awaits, other than the program's last value.
function refuseForgotten(last) {
  const forgotten = unsent.filter((call) => !call.awaited && call !== PendingCall.callOf(last));
  if (!forgotten.length) return;
  const written = `${spelling(forgotten[0].name)}(...)`;
  const error = new Error(`the code ended with ${forgotten.length} of its calls never awaited, and so never sent; ` +
    `write: await ${written}, or for many: await Promise.all(items.map((item) => ${written}))`);
  provide(error, { stack: forgotten[0].error.stack });
  throw error;
}

provide(globalThis, { ToolError });
