// The selected function and call, and the histogram of how long that function's calls took.

import {bindChoice, dispatchKey, element, factList, find, showTooltip} from './dom.js';
import {formatCount, formatExact, formatShare, formatTime, plural} from './format.js';
import {showProblem} from './status.js';

/** @import {Comparisons} from './comparison.js' */
/** @import {Description} from './dom.js' */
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
     * @param {Comparisons} comparisons
     */
    constructor(timeline, source, comparisons) {
        const {trace, store} = timeline;
        this.timeline = timeline;
        this.trace = trace;
        this.store = store;
        this.comparisons = comparisons;
        this.showMeasure = bindChoice('measure', (measure) => store.set({measure}));
        find('measure', HTMLElement).hidden = !trace.summary.isTimed;
        find('measure-time', HTMLElement).textContent = trace.timeLabel;

        store.watch(['fn'], () => {
            const isKnown = store.view.fn in trace.summary.functions;
            this.#histograms = isKnown ? source.histograms(store.view.fn)
                                       : Promise.resolve(undefined);
            this.#showFunction();
            // The answer may be late or never come, and the last function's must not stand in.
            find('histogram', HTMLElement).replaceChildren();
            find('histogram-axis', HTMLElement).replaceChildren();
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
        const {fn} = this.store.view;
        // An inlined function has no histogram, but its comparison knows its longest stay.
        const stay = this.trace.isInlined(fn) && (await this.comparisons.current())?.slowest;
        const longest = (await this.#histograms)?.[this.#measure].at(-1);
        if (this.store.view.fn !== fn)
            return;
        if (longest)
            await this.#goTo(longest);
        else if (!(stay && await this.timeline.goTo(fn, stay.call)) &&
                 !await this.timeline.goToIncomplete(fn))
            find('call', HTMLElement).replaceChildren(element('p', 'note', 'No call was found.'));
    }

    /** @param {Bucket} bucket */
    async #goTo([, , ...example]) {
        if (await this.timeline.goTo(this.store.view.fn, example))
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
            binary, calls === null ? 'inlined' : plural(calls, 'call'),
            `self ${formatShare(selfInstructions, instructions)}`,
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
        const absent = this.trace.isInlined(this.store.view.fn)
            ? 'It has no calls of its own. The verdict is on the stays in its code.'
            : histograms ? 'No call of it was traced from its start to its end.'
                         : 'Its histogram was left out of this page.';
        const labels = last ? [format(bucketStart(buckets[0][0])), 'click a bar to see a call',
                               format(bucketStart(last[0] + 1))] : [absent];
        find('histogram-axis', HTMLElement).replaceChildren(
            ...labels.map((label) => element('span', '', label)));
    }

    /** @type {(bar: HTMLElement, bucket: Bucket, description: Description) => void} */
    #bindBar(bar, bucket, description) {
        bar.addEventListener('click', (event) => {
            // After a click the keys are the timeline's. After Enter they stay with the bars.
            if (event.detail)
                find('timeline', HTMLElement).focus();
            this.#goTo(bucket).catch(showProblem);
        });
        bar.addEventListener('pointermove', (event) => showTooltip(description, event));
        bar.addEventListener('focus', () => {
            const {right, top} = bar.getBoundingClientRect();
            showTooltip(description, {clientX: right, clientY: top});
        });
        for (const type of ['pointerleave', 'blur'])
            bar.addEventListener(type, () => showTooltip(undefined));

        /** @param {Element | null} other */
        const focus = (other) => other instanceof HTMLElement && other.focus();
        bar.addEventListener('keydown', (event) => dispatchKey(event, {
            ArrowLeft: () => focus(bar.previousElementSibling),
            ArrowRight: () => focus(bar.nextElementSibling),
        }));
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
        // The empty range between no time at all and the shortest call is shown as one column.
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
            /** @type {Description} */
            const description = {
                title, facts: [['Calls', `${formatExact(count)} (${formatShare(count, total)})`]],
                notes: ['Click or press Enter to see the longest of them.'],
            };
            this.#bindBar(bar, bucket, description);
            return bar;
        });
    }
}
