// Limiting and searching.

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/**
 * A binary search: the index of the first item for which `isBefore` is false.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} isBefore
 */
export function partitionPoint(items, isBefore) {
    let low = 0;
    for (let high = items.length; low < high;) {
        const middle = (low + high) >>> 1;
        if (isBefore(items[middle]))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
