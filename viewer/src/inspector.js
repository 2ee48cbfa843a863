// The selected function and call, and the histogram of how long that function's calls took.

import {bindChoice, element, factList, find, showTooltip} from './dom.js';
import {formatCount, formatExact, formatShare, formatTime, plural} from './format.js';
import {showProblem} from './status.js';

/** @import {Source} from './source.js' */
/** @import {Timeline} from './timeline.js' */
/** @import {Bucket, Histograms, Measure} from './types' */

/** @param {number} index of a bucket */
const bucketStart = (index) => index < 2 ? index : (2 + index % 2) * 2 ** ((index >> 1) - 1);

export class Inspector {
    /** @type {Promise<Histograms | undefined>} */
    #histograms = Promise.resolve(undefined);

    /**
     * @param {Timeline} timeline
     * @param {Source} source
     */
    constructor(timeline, source) {
        const {trace, store} = timeline;
        this.timeline = timeline;
        this.trace = trace;
        this.store = store;
        this.showMeasure = bindChoice('measure', (measure) => store.set({measure}));
        find('measure', HTMLElement).hidden = !trace.summary.isTimed;
        find('measure-time', HTMLElement).textContent = trace.timeLabel;

        store.watch(['fn'], () => {
            const isKnown = store.view.fn in trace.summary.functions;
            this.#histograms = isKnown ? source.histograms(store.view.fn)
                                       : Promise.resolve(undefined);
            this.#showFunction();
        });
        store.watch(['fn', 'measure'], () => this.#showHistogram().catch(showProblem));
        timeline.addEventListener('select', () => this.#showCall());
    }

    /** @returns {Measure} */
    get #measure() {
        const isTime = this.trace.summary.isTimed && this.store.view.measure === 'time';
        return isTime ? 'time' : 'instructions';
    }

    async goToLongest() {
        const longest = (await this.#histograms)?.[this.#measure].at(-1);
        if (longest)
            await this.#goTo(longest);
    }

    /** @param {Bucket} bucket */
    async #goTo([, , lane, end, duration, instructions]) {
        if (await this.timeline.goTo(this.store.view.fn, {lane, end, duration, instructions}))
            return;
        const note = 'That call was left out of this page. The timeline shows its place.';
        find('call', HTMLElement).replaceChildren(element('p', 'note', note));
    }

    #showFunction() {
        const {fn} = this.store.view;
        const {name, binary, calls, selfInstructions, totalInstructions} =
            this.trace.functionAt(fn);
        const {instructions} = this.trace.summary;
        find('inspected', HTMLElement).hidden = fn < 0;
        find('invitation', HTMLElement).hidden = fn >= 0;
        find('function-name', HTMLElement).textContent = name;
        find('function-facts', HTMLElement).textContent = [
            binary, plural(calls, 'call'), `self ${formatShare(selfInstructions, instructions)}`,
            `total ${formatShare(totalInstructions, instructions)} of the trace`,
        ].join(' · ');
        this.#showCall();
    }

    #showCall() {
        const call = this.timeline.selected;
        const parts = call?.fn === this.store.view.fn
            ? [element('h3', '', 'Selected call'), ...factList(this.trace.describeCall(call))] : [];
        find('call', HTMLElement).replaceChildren(...parts);
    }

    async #showHistogram() {
        const asked = this.#histograms;
        const histograms = await asked;
        if (asked !== this.#histograms)
            return;
        const buckets = histograms?.[this.#measure] ?? [];
        const format = this.#measure === 'time' ? formatTime : formatCount;
        this.showMeasure(this.#measure);
        find('histogram', HTMLElement).replaceChildren(...this.#barsOf(buckets, format));
        find('histogram', HTMLElement).hidden = buckets.length === 0;

        const last = buckets.at(-1);
        const absent = histograms ? 'No call of it was traced from its start to its end.'
                                  : 'Its histogram was left out of this page.';
        const labels = last ? [format(bucketStart(buckets[0][0])), 'click a bar to see a call',
                               format(bucketStart(last[0] + 1))] : [absent];
        find('histogram-axis', HTMLElement).replaceChildren(
            ...labels.map((label) => element('span', '', label)));
    }

    /**
     * Heights go by the square root, so that one slow call among a million still has a bar.
     * @param {Bucket[]} buckets
     * @param {(value: number) => string} format
     */
    #barsOf(buckets, format) {
        const tallest = Math.max(...buckets.map(([, count]) => count));
        const total = buckets.reduce((sum, [, count]) => sum + count, 0);
        const unit = this.#measure === 'time' ? '' : ' instructions';
        // Nothing may lie between no time at all and the shortest call, so that gap is shown as one column.
        const first = (buckets.find(([index]) => index > 0)?.[0] ?? 0) - (buckets[0]?.[0] ? 0 : 2);
        return buckets.map((bucket) => {
            const [index, count] = bucket;
            const [least, most] = [bucketStart(index), bucketStart(index + 1) - 1];
            const range = [...new Set([format(least), format(most)])].join(' to ');
            const title = most || unit ? range + unit : 'under 1 ns';
            const bar = element('button', 'bar');
            bar.setAttribute('aria-label', `${title}: ${plural(count, 'call')}`);
            bar.style.gridColumn = String(index ? index - first + 1 : 1);
            bar.style.setProperty('--share', formatShare(Math.sqrt(count), Math.sqrt(tallest)));
            bar.addEventListener('click', () => this.#goTo(bucket).catch(showProblem));
            bar.addEventListener('pointerleave', () => showTooltip(undefined));
            bar.addEventListener('pointermove', (event) => showTooltip({
                title, facts: [['Calls', `${formatExact(count)} (${formatShare(count, total)})`]],
                notes: ['Click to see the longest of them.'],
            }, event));
            return bar;
        });
    }
}
