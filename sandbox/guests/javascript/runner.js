// Timers, files, and the life of one call. The numbers are those of common/host.h.

const [FIELD_CODE, FIELD_INPUT, FIELD_RUN_INPUT, FIELD_INDEX, FIELD_FIRST_ARTIFACT] = [1, 2, 3, 4, 5];
const [STREAM_RESULT, STREAM_MESSAGE, STREAM_BYTES, STREAM_FILE_NAME, STREAM_FILE] = [3, 4, 5, 8, 9];
const [TIME_WALL, TIME_ELAPSED, TIME_REMAINING] = [0, 1, 2];
const [STATUS_OK, STATUS_EXCEPTION, STATUS_MEMORY, STATUS_BROKEN] = [0, 1, 2, 3];

const performance = {
  now: () => host.clock(TIME_ELAPSED),
  get timeOrigin() { return host.clock(TIME_WALL) - host.clock(TIME_ELAPSED); },
};

const timers = new Map(); // by id
const queue = []; // by due time, the soonest last; may hold cleared timers
let lastTimer = 0;

// Delays count from the start of the current task, so that timers fire in the order of their delays.
let taskTime = 0;

function schedule(timer) {
  timer.due = taskTime + timer.delay;
  timer.notBefore = performance.now() + timer.delay;
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (queue[middle].due > timer.due) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, timer);
}

const timerSetter = (repeats) => (callback, delay, ...values) => {
  if (typeof callback !== "function") throw new TypeError("a timer needs a function");
  const timer = { id: ++lastTimer, callback, values, repeats, delay: Math.max(Number(delay) || 0, repeats ? 1 : 0) };
  timers.set(timer.id, timer);
  schedule(timer);
  return timer.id;
};
const setTimeout = timerSetter(false);
const clearTimeout = (id) => void timers.delete(id);

// advance runs the next timer or round, and returns false if there is nothing to wait for.
// A round goes before a timer that is not yet due, so a call that is slow never loses a race to a timeout.
function advance(haveResult) {
  while (queue.length && !timers.has(queue.at(-1).id)) queue.pop();
  if (unsent.length && !(queue.at(-1)?.due <= taskTime) && waitsForCall()) {
    runRound(haveResult, () => (taskTime = performance.now()));
    return true;
  }
  return queue.length > 0 && runTimer(queue.pop(), haveResult);
}

// runTimer waits for a timer and runs it, or returns false.
function runTimer(timer, haveResult) {
  const wait = timer.notBefore - performance.now();
  // The loser of a Promise.race against a long timeout must not cost a finished call its result.
  if (haveResult && !timer.repeats && wait > host.clock(TIME_REMAINING) - 50) {
    warn("A timer that was due after the time limit did not run.");
    return false;
  }
  if (wait > 0) host.sleep(wait);
  taskTime = Math.max(taskTime, timer.due);
  if (timer.repeats) schedule(timer);
  else timers.delete(timer.id);
  timer.callback.apply(undefined, timer.values);
  return true;
}

function save(name, data) {
  if (typeof name !== "string" || !(typeof data === "string" || isBinary(data))) {
    throw new TypeError('save takes a name, and text or bytes; write: save("report.json", JSON.stringify(value))');
  }
  host.write(STREAM_FILE_NAME, name);
  host.write(STREAM_FILE, typeof data === "string" ? data.toWellFormed() : asBytes(data));
}

provide(globalThis, {
  save, performance, setTimeout, clearTimeout, self: globalThis, global: globalThis,
  setInterval: timerSetter(true), clearInterval: clearTimeout,
  setImmediate: (callback, ...values) => setTimeout(callback, 0, ...values), clearImmediate: clearTimeout,
  input: null, run_input: null, secrets: null, artifacts: null,
});

const unhandled = new Map();
host.trackRejection = (promise, reason, handled) => (handled ? unhandled.delete(promise) : unhandled.set(promise, reason));

// evaluate runs the program until it has nothing left to do, and returns its result.
function evaluate(source) {
  let done = false;
  let result;
  (async () => {
    const last = (await host.evaluate(source))?.value;
    // A loop's value is that of its last statement, so awaiting it would send all the calls that the loop forgot.
    if (unsent.length && PendingCall.callOf(last)) refuseForgotten(last);
    result = await last;
    done = true;
  })();
  do {
    host.runJobs();
    if (unhandled.size) throw unhandled.values().next().value;
  } while (advance(done));
  if (unsent.length) refuseForgotten();
  if (!done) throw new Error("the code awaits a promise that nothing can ever settle");
  return result;
}

const ADVICE = [
  [/^(fetch|XMLHttpRequest|WebSocket|axios) is not defined/, "Code has no network: make the request with a tool, and pass its result as input or an artifact."],
  [/^(module|exports) is not defined|^could not load module/, NO_MODULES],
  [/^(process|Deno|Bun|fs|window|document) is not defined/, "This is neither Node nor a browser: read the globals input, secrets and artifacts, and end with the result."],
  [/^tools is not defined/, "This code has no tools to call: call the tool yourself, and pass its result as input or an artifact."],
  [/^print is not defined/, "Use console.log."],
];

let code = "";

// Given up when the program fails, so that there is room to say where.
let reserve = new ArrayBuffer(128 * 1024);

// main.c calls this with whatever run throws.
host.fail = (error) => {
  reserve = null;
  if (!(error instanceof Error)) {
    host.write(STREAM_MESSAGE, `Uncaught ${inspect(error)}`);
    // QuickJS throws null when it has no memory for an error.
    return error === null ? STATUS_BROKEN : STATUS_EXCEPTION;
  }
  let message = describeError(error);
  for (let cause = error.cause, depth = 0; cause !== undefined && depth < 3; cause = cause?.cause, depth++) {
    message += `\nCaused by ${inspect(cause)}`;
  }
  const line = error.name === "SyntaxError" ? code.split("\n")[/<code>:(\d+)/.exec(message)?.[1] - 1] : "";
  const withTools = firstAnswerField && /^(fetch|XMLHttpRequest|axios) is not defined/.test(error.message);
  const advice = withTools ? "Code has no network: write await tools.NAME({...})." : /^\s*(import|export)\b/.test(line) ? NO_MODULES : ADVICE.find(([pattern]) => pattern.test(error.message))?.[1];
  host.write(STREAM_MESSAGE, advice ? `${message}\n${advice}` : message);
  const noMemory = /^(InternalError|RangeError|SyntaxError): (out of memory|string too long|invalid string length)/.test(message);
  return noMemory ? STATUS_MEMORY : STATUS_EXCEPTION;
};

function writeBinary(result) {
  host.write(STREAM_BYTES, asBytes(result));
  if (result.toJSON && !(result instanceof Buffer)) return host.write(STREAM_RESULT, toJSON(result) ?? "null");

  // The same text as toJSON's, in pieces: as one array of numbers, a few megabytes would fill the memory.
  const numbers = result instanceof Int8Array ? new Int8Array(result.buffer, result.byteOffset, result.length) : asBytes(result);
  host.write(STREAM_RESULT, "[");
  for (let at = 0; at < numbers.length; at += 8192) host.write(STREAM_RESULT, (at ? "," : "") + numbers.subarray(at, at + 8192).join());
  host.write(STREAM_RESULT, "]");
}

host.run = () => {
  code = host.read(FIELD_CODE, true);
  const { secrets = {}, artifacts = [], tools } = host.readJSON(FIELD_INDEX);
  globalThis.input = host.readJSON(FIELD_INPUT);
  globalThis.run_input = host.readJSON(FIELD_RUN_INPUT);
  globalThis.secrets = secrets;
  globalThis.artifacts = Object.fromEntries(artifacts.map(({ name, text }, i) => [name, host.read(FIELD_FIRST_ARTIFACT + i, text)]));
  if (tools) provideTools(tools, FIELD_FIRST_ARTIFACT + artifacts.length);
  const result = evaluate(code);
  if (typeof result === "object" && isBinary(result)) writeBinary(result);
  else host.write(STREAM_RESULT, toJSON(result) ?? "null");
  return STATUS_OK;
};
