// Numbers as people read them.

/** @type {[number, string][]} */
const TIME_UNITS = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs'], [1, 'ns']];
/** @type {[number, string][]} */
const COUNT_UNITS = [[1e12, 'T'], [1e9, 'G'], [1e6, 'M'], [1e3, 'k'], [1, '']];

/**
 * To three digits or, given a `step`, to as many as tell its multiples apart.
 * @param {[number, string][]} units
 * @param {number} value
 * @param {number} [step]
 */
function inUnits(units, value, step) {
    const [size, unit] = units.find(([least]) => value >= least * 0.9995) ?? units.slice(-1)[0];
    const scaled = value / size;
    const decimals = step ? Math.ceil(-Math.log10(step / size) - 1e-9)
                          : Number(scaled < 99.95) + Number(scaled < 9.995);
    return `${Number(scaled.toFixed(Math.max(decimals, 0)))} ${unit}`.trim();
}

/** @type {(nanoseconds: number, step?: number) => string} */
export const formatTime = (nanoseconds, step) => inUnits(TIME_UNITS, nanoseconds, step);

/** @type {(count: number, step?: number) => string} */
export const formatCount = (count, step) => inUnits(COUNT_UNITS, count, step);

/** @param {number} count */
export const formatExact = (count) => count.toLocaleString('en-US');

/** @type {(part: number, whole: number) => string} */
export const formatShare = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${formatExact(count)} ${noun}${count === 1 ? '' : 's'}`;

/**
 * A time on the recording's clock, as `ptscope script --ns` prints it and `--time` takes it.
 * @param {string} origin
 * @param {number} position
 */
export function formatClock(origin, position) {
    const total = BigInt(origin.replace('.', '')) + BigInt(Math.floor(position));
    const digits = String(total).padStart(10, '0');
    return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}
