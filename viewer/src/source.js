// Where answers come from: the server, or the snapshot in a self-contained page.

import {showProblem} from './status.js';

/** @import {Account, Comparison, DiffSummary, Extras, Histograms, Listing} from './types' */
/** @import {Progress, Snapshot, Summary, WindowAnswer} from './types' */

/** @typedef {ServerSource | SnapshotSource} Source */

const POLL_MILLISECONDS = 50;
const PATIENCE_SECONDS = 10;

/**
 * @param {string} route
 * @param {Record<string, number | number[]>} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<unknown>}
 */
async function ask(route, query = {}, signal) {
    const pairs = Object.entries(query).map(([name, value]) => `${name}=${value}`);
    let isOverdue = false;
    const timer = setTimeout(() => {
        isOverdue = true;
        showProblem(`ptscope view has not answered for ${PATIENCE_SECONDS} seconds. It may be ` +
                    'busy with a long trace. If it was suspended, resume it in its terminal.');
    }, PATIENCE_SECONDS * 1000);
    const response = await fetch(`${route}?${pairs.join('&')}`, {signal}).catch(() => {
        throw new Error('ptscope view does not answer. If it has failed, its terminal says why.');
    }).finally(() => {
        clearTimeout(timer);
        if (isOverdue)
            showProblem(undefined);
    });
    if (response.status === 403)
        throw new Error('This address belongs to an earlier run. Open the one that was printed.');
    if (!response.ok)
        throw new Error(await response.text());
    return response.json();
}

class ServerSource {
    decodes = true;
    omissions = '';

    /** @param {(share: number) => void} showProgress */
    async summary(showProgress) {
        for (;;) {
            const answer = /** @type {Summary | DiffSummary | Progress} */ (await ask('summary'));
            if (!('progress' in answer))
                return answer;
            showProgress(answer.progress);
            await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
        }
    }

    /** @param {{from: number, to: number, pixels: number, lanes: number[]}} request */
    async window(request) {
        return /** @type {WindowAnswer} */ (await ask('window', request));
    }

    /**
     * @param {{from: number, to: number}} range
     * @param {AbortSignal} signal
     */
    async period(range, signal) {
        return /** @type {Account} */ (await ask('period', range, signal));
    }

    /**
     * @param {number} fn
     * @returns {Promise<Histograms | undefined>}
     */
    async histograms(fn) {
        return /** @type {Histograms} */ (await ask('histograms', {function: fn}));
    }

    /**
     * @param {number} fn
     * @param {AbortSignal} signal
     * @returns {Promise<Comparison | undefined>}
     */
    async comparison(fn, signal) {
        return /** @type {Comparison} */ (await ask('comparison', {function: fn}, signal));
    }

    /**
     * The server keeps the counts of the whole trace, so asking for those is never given up.
     * @param {number} fn
     * @param {number[]} key of the call during which to count, as from keyOf(), or empty
     * @param {AbortSignal} signal
     * @returns {Promise<Listing | undefined>}
     */
    async listing(fn, key, signal) {
        if (key.length === 0)
            return /** @type {Listing} */ (await ask('listing', {function: fn}));
        const [call, lane, tick, duration, instructions, shift] = key;
        const query = {function: fn, call, lane, tick, duration, instructions, shift};
        return /** @type {Listing} */ (await ask('listing', query, signal));
    }
}

class SnapshotSource {
    decodes = false;

    /**
     * @param {Snapshot} snapshot
     * @param {Extras | undefined} extras
     */
    constructor(snapshot, extras) {
        this.snapshot = snapshot;
        this.extras = extras;
        this.omissions = snapshot.omissions ?? '';
    }

    async summary() {
        return this.snapshot.summary;
    }

    /** A snapshot has only one window, which is the answer whatever was asked for. */
    async window() {
        return this.snapshot.window;
    }

    /** A snapshot has only the totals of the whole trace. */
    async period() {
        return /** @type {Summary} */ (this.snapshot.summary);
    }

    /** @param {number} fn */
    async histograms(fn) {
        return this.snapshot.histograms.at(fn);
    }

    /** @param {number} fn */
    async comparison(fn) {
        return this.extras?.comparisons[fn];
    }

    /** @param {number} fn */
    async listing(fn) {
        return this.extras?.listings?.[fn];
    }
}

/** @returns {Source} */
export function openSource() {
    const [snapshot, extras] = ['snapshot', 'extras'].map(
        (id) => JSON.parse(document.getElementById(id)?.textContent ?? 'null'));
    return snapshot ? new SnapshotSource(snapshot, extras ?? undefined) : new ServerSource();
}
