// Numbers and times, for people.

const digits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const number = (value) => whole.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const ms = (value) => `${(value < 1000 ? digits : whole).format(value)} ms`;
export const interval = ([low, high]) => `${ms(low).replace(" ms", "")} to ${ms(high)}`;
export const moment = (timeMs) => dateAndTime.format(timeMs);

export function duration(timeMs) {
  const seconds = Math.max(0, Math.floor(timeMs / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 120 * 60) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

// A GPU's count is 0.
export const threads = (record) => (record.threads > 0 ? count(record.threads, "thread") : "");

// Puts "board2" before "board10".
export const byName = new Intl.Collator("en", { numeric: true }).compare;
