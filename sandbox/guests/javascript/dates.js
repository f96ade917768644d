// Dates in a named time zone: Intl.DateTimeFormat, and the methods of Date that use it. zones.py describes the data.

const FIELD_ZONES = 2;
const ZONES = host.read(FIELD_ZONES, true);
const EARLIEST = -(2 ** 33);

const knownZones = new Map();

function zoneNamed(wanted) {
  if (knownZones.has(wanted)) return knownZones.get(wanted);
  const [, name, json] = new RegExp(`^(${RegExp.escape(wanted)}) (.*)`, "im").exec(ZONES) ?? [];
  if (!name) throw new RangeError(`Invalid time zone specified: ${wanted}; write a name such as "America/New_York"`);
  const data = parse(json);
  const zone = { ...(typeof data === "string" ? zoneNamed(data) : unpackZone(...data)), name };
  knownZones.set(wanted, zone);
  return zone;
}

function unpackZone(kinds, packed, rules) {
  let time = EARLIEST;
  const changes = Array.from(packed.matchAll(/([\da-z]+)(.)/g), ([, gap, kind]) => [(time += Number.parseInt(gap, 36)), kind.charCodeAt(0) - 65]);
  return { kinds, changes: [[-Infinity, 0], ...changes], rules };
}

// kindAt returns a zone's offset and names at a time in seconds.
function kindAt({ kinds, changes, rules }, time) {
  let [low, high] = [0, changes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (changes[middle][0] <= time) low = middle + 1;
    else high = middle;
  }
  if (low < changes.length || !rules.length) return kinds[changes[low - 1][1]];
  const year = new Date(time * 1000).getUTCFullYear();
  const passed = rules.findLast(([month, week, weekday, seconds]) => {
    let day = 1 + ((weekday + 7 - new Date(Date.UTC(year, month - 1)).getUTCDay()) % 7) + 7 * (week - 1);
    if (day > new Date(Date.UTC(year, month, 0)).getUTCDate()) day -= 7; // the fifth week means the last
    return Date.UTC(year, month - 1, day) / 1000 + seconds <= time;
  });
  return kinds[(passed ?? rules.at(-1))[4]];
}

const twoDigits = (n) => String(n).padStart(2, "0");

function zoneName([offset, long, short], style) {
  const name = { long, short }[style];
  if (name) return name;
  const size = Math.abs(offset);
  const [hours, minutes, seconds] = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  const full = style.startsWith("long");
  const numbers = [full ? twoDigits(hours) : hours, ...(full || minutes || seconds ? [twoDigits(minutes)] : []), ...(seconds ? [twoDigits(seconds)] : [])];
  return `GMT${offset < 0 ? "-" : "+"}${numbers.join(":")}`;
}

const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");

// In a pattern, each of these letters is a part. A capital has two digits, whatever the options say.
const PARTS = { w: "weekday", y: "year", m: "month", d: "day", h: "hour", i: "minute", s: "second", f: "fractionalSecond", p: "dayPeriod", z: "timeZoneName" };

// Patterns by the parts that are asked for. Locales other than en-US are here for their numeric forms, which code uses to get at a zone's date.
const DATE_LOCALES = {
  "en-US": {
    hourCycle: "h12", join: ", ", periods: ["AM", "PM"],
    numeric: { w: "w", y: "y", m: "m", d: "d", wd: "d w", ym: "m/y", md: "m/d", wmd: "w, m/d", ymd: "m/d/y", wymd: "w, m/d/y" },
    named: { m: "m", ym: "m y", md: "m d", wmd: "w, m d", ymd: "m d, y", wymd: "w, m d, y" },
  },
  "en-CA": { hourCycle: "h12", join: ", ", periods: ["a.m.", "p.m."], numeric: { y: "y", m: "m", d: "d", ym: "y-M", ymd: "y-M-D" } },
  "en-GB": { hourCycle: "h23", join: ", ", periods: ["am", "pm"], numeric: { y: "y", m: "m", d: "d", ym: "M/y", ymd: "D/M/y" } },
  "sv-SE": { hourCycle: "h23", join: " ", periods: ["fm", "em"], numeric: { y: "y", m: "m", d: "d", ym: "y-M", ymd: "y-M-D" } },
};
const LOCALE_NAMES = { __proto__: null, "en": "en-US", "default": "en-US", "en-us": "en-US", "en-ca": "en-CA", "en-gb": "en-GB", "sv": "sv-SE", "sv-se": "sv-SE" };
const TIME_PATTERNS = { h: "h", i: "i", s: "s", hi: "h:I", is: "I:S", his: "h:I:S", hisf: "h:I:S.f" };

const DIGIT_STYLES = /^(numeric|2-digit)$/;
const NUMERIC_DATE_OPTIONS = {
  year: DIGIT_STYLES, month: DIGIT_STYLES, day: DIGIT_STYLES, hour: DIGIT_STYLES, minute: DIGIT_STYLES, second: DIGIT_STYLES,
  hour12: /^(true|false)$/, hourCycle: /^h(11|12|23|24)$/, timeZone: /^/,
  dateStyle: /^short$/, timeStyle: /^(short|medium)$/,
};
const STYLES = /^(full|long|medium|short)$/;
const DATE_OPTIONS = {
  ...NUMERIC_DATE_OPTIONS, weekday: /^(long|short|narrow)$/, month: /^(numeric|2-digit|long|short|narrow)$/,
  fractionalSecondDigits: /^[123]$/, timeZoneName: /^(short|long)(Offset)?$/, dateStyle: STYLES, timeStyle: STYLES,
};
const DATE_INSTEAD = 'use "en-US" with formatToParts, and join the parts as you need';

const WHOLE_DATE = { year: "numeric", month: "numeric", day: "numeric" };
const WHOLE_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
const DATE_STYLES = {
  full: { ...WHOLE_DATE, weekday: "long", month: "long" }, long: { ...WHOLE_DATE, month: "long" },
  medium: { ...WHOLE_DATE, month: "short" }, short: WHOLE_DATE,
};
const TIME_STYLES = {
  full: { ...WHOLE_TIME, timeZoneName: "long" }, long: { ...WHOLE_TIME, timeZoneName: "short" },
  medium: WHOLE_TIME, short: { hour: "numeric", minute: "numeric" },
};

const lettersOf = (options, letters) => Array.from(letters).filter((c) => options[c === "f" ? "fractionalSecondDigits" : PARTS[c]]).join("");

// What each method shows when the options name none of the parts in `unless`.
const DATE_METHODS = {
  "Intl.DateTimeFormat": { unless: "wymdhisf", shows: WHOLE_DATE },
  "toLocaleString": { unless: "wymdhisf", shows: { ...WHOLE_DATE, ...WHOLE_TIME } },
  "toLocaleDateString": { unless: "wymd", shows: WHOLE_DATE, refuses: "timeStyle" },
  "toLocaleTimeString": { unless: "hisf", shows: WHOLE_TIME, refuses: "dateStyle" },
};

// resolveDateOptions checks what was given, and spells out every part to show.
function resolveDateOptions(method, locales, given) {
  const [wanted = "en"] = [locales ?? []].flat();
  const locale = LOCALE_NAMES[String(wanted).toLowerCase()];
  if (!locale) throw missing(method, `the locale "${wanted}"`, DATE_INSTEAD);
  checkLocale(`${method} in ${locale}`, undefined, given, locale === "en-US" ? DATE_OPTIONS : NUMERIC_DATE_OPTIONS, DATE_INSTEAD);
  const { unless, shows, refuses } = DATE_METHODS[method];
  if (given[refuses]) throw new TypeError(`${method} takes no ${refuses}; use toLocaleString`);

  const options = { locale, calendar: "gregory", numberingSystem: "latn", ...given, timeZone: zoneNamed(String(given.timeZone ?? "UTC")).name };
  if (given.dateStyle || given.timeStyle) {
    if (lettersOf(given, "wymdhisfz")) throw new TypeError("dateStyle and timeStyle cannot be used with options for single parts");
    Object.assign(options, DATE_STYLES[given.dateStyle], TIME_STYLES[given.timeStyle]);
    if (given.dateStyle === "short" && locale === "en-US") options.year = "2-digit";
  } else if (!lettersOf(given, unless)) {
    Object.assign(options, shows);
  }
  options.hourCycle = given.hour12 === undefined ? (given.hourCycle ?? DATE_LOCALES[locale].hourCycle) : given.hour12 ? "h12" : "h23";
  options.hour12 = options.hourCycle < "h2";
  return options;
}

function datePattern(method, options) {
  const locale = DATE_LOCALES[options.locale];
  const [dateParts, timeParts] = [lettersOf(options, "wymd"), lettersOf(options, "hisf")];
  const date = dateParts && (!options.month || DIGIT_STYLES.test(options.month) ? locale.numeric : locale.named)[dateParts];
  let time = timeParts && TIME_PATTERNS[timeParts];
  if (date === undefined || time === undefined) {
    throw missing(method, `only ${Array.from(dateParts + timeParts, (c) => PARTS[c]).join(" and ")} in ${options.locale}`, DATE_INSTEAD);
  }
  const bareHour = locale.hourCycle === "h23" && options.minute === "2-digit";
  if (options.hour) time = options.hour12 ? `${time} p` : bareHour ? time : time.replace("h", "H");
  if (options.timeZoneName) time = time ? `${time} z` : "z";
  const afterWeekday = dateParts === "w" && !options.timeZoneName && (options.minute || options.hour12);
  const join = options.month === "long" ? " at " : afterWeekday ? " " : locale.join;
  return date && time ? date + join + time : date || time;
}

function dateFormatter(method, locales, given) {
  const options = resolveDateOptions(method, locales, given ?? {});
  const pieces = datePattern(method, options).match(/[wymdhisfpz]|[^wymdhisfpz]+/gi);
  const zone = zoneNamed(options.timeZone);

  function formatToParts(date = Date.now()) {
    const time = new Date(Number(date)).getTime();
    if (Number.isNaN(time)) throw new RangeError("Invalid time value");
    const kind = kindAt(zone, time / 1000);
    const local = new Date(time + kind[0] * 1000);
    return pieces.map((piece) => {
      const type = piece.length === 1 && PARTS[piece.toLowerCase()];
      return type ? { type, value: datePart(type, piece < "a" ? "2-digit" : options[type], local, kind, options) } : { type: "literal", value: piece };
    });
  }
  return { options, formatToParts, format: (date) => formatToParts(date).map((part) => part.value).join("") };
}

function datePart(type, style, local, kind, options) {
  const digits = (n) => (style === "2-digit" ? twoDigits(n % 100) : String(n));
  const word = (name) => name.slice(0, { short: 3, narrow: 1 }[style]);
  const hour = local.getUTCHours();
  switch (type) {
    case "weekday":
      return word(WEEKDAYS[local.getUTCDay()]);
    case "year":
      return digits(local.getUTCFullYear() > 0 ? local.getUTCFullYear() : 1 - local.getUTCFullYear());
    case "month":
      return DIGIT_STYLES.test(style) ? digits(local.getUTCMonth() + 1) : word(MONTHS[local.getUTCMonth()]);
    case "day":
      return digits(local.getUTCDate());
    case "hour":
      return digits({ h11: hour % 12, h12: hour % 12 || 12, h23: hour, h24: hour || 24 }[options.hourCycle]);
    case "minute":
      return style === "2-digit" && (options.hour || options.second) ? twoDigits(local.getUTCMinutes()) : String(local.getUTCMinutes());
    case "second":
      return options.minute ? twoDigits(local.getUTCSeconds()) : String(local.getUTCSeconds());
    case "fractionalSecond":
      return String(local.getUTCMilliseconds()).padStart(3, "0").slice(0, options.fractionalSecondDigits);
    case "dayPeriod":
      return DATE_LOCALES[options.locale].periods[Number(hour >= 12)];
    default:
      return zoneName(kind, style);
  }
}

for (const method of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
  // A loop over dates gives the same options each time, and resolving them is most of the work.
  let lastKey, last;
  provide(Date.prototype, {
    [method](locales, options) {
      if (Number.isNaN(this.getTime())) return "Invalid Date";
      const key = stringify([locales, options]);
      if (key !== lastKey) [last, lastKey] = [dateFormatter(method, locales, options), key];
      return last.format(this);
    },
  });
}

// Intl's constructors work with new or without.
function DateTimeFormat(locales, given) {
  const { options, format, formatToParts } = dateFormatter("Intl.DateTimeFormat", locales, given);
  return { __proto__: DateTimeFormat.prototype, format, formatToParts, resolvedOptions: () => ({ ...options }) };
}

provide(Intl, { DateTimeFormat });
