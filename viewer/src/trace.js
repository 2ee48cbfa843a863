// The summary of the trace, and how the page speaks of what is in it.

import {formatClock, formatCount, formatExact, formatTime, plural} from './format.js';

/** @import {Call} from './detail.js' */
/** @import {Description} from './dom.js' */
/** @import {Summary, TracedFunction} from './types' */

// By the bits of a call's flags.
const FLAG_NOTES = [
    'Its start is not in the trace.',
    'Its end is not in the trace.',
    'It spans a gap in the trace.',
    'It was unwound, as by longjmp or an exception.',
    'It was reached by a tail call.',
    'It handles a signal or an interrupt.',
    'This is one turn of a call on a stack that the thread switches to and from.',
];
export const TURN_FLAG = 1 << 6;

/** @type {TracedFunction} */
const LEFT_OUT = {
    fn: -1, name: '[name left out]', binary: '', calls: 0,
    selfInstructions: 0, totalInstructions: 0, selfTime: 0, totalTime: 0,
};

export class Trace {
    #search = '';
    /** @type {boolean[]} */
    #matches = [];

    /** @param {Summary} summary */
    constructor(summary) {
        this.summary = summary;
        this.formatLength = summary.isTimed ? formatTime : formatCount;
        this.timeLabel = summary.isModelled ? 'Modelled time' : 'Time';
    }

    /** @param {number} fn */
    functionAt(fn) {
        return this.summary.functions[fn] ?? LEFT_OUT;
    }

    /**
     * Whether a function's name or binary holds each word of the search, in any case.
     * @param {string} search
     * @param {number} fn
     */
    matches(search, fn) {
        if (search && search !== this.#search) {
            const words = search.toLowerCase().split(' ');
            this.#search = search;
            this.#matches = this.summary.functions.map(({name, binary}) => {
                const text = `${name} ${binary}`.toLowerCase();
                return words.every((word) => text.includes(word));
            });
        }
        return !search || this.#matches[fn] === true;
    }

    /** @param {number} index */
    laneName(index) {
        const {name, tid} = this.summary.lanes[index];
        return tid === undefined ? name : `${name} ${tid}`;
    }

    /**
     * @param {number} tick
     * @returns {[string, string]}
     */
    describePosition(tick) {
        if (!this.summary.isTimed)
            return ['After', plural(tick, 'instruction')];
        return ['At', `${formatClock(this.summary.origin, tick)} s`];
    }

    /**
     * @param {Call} call
     * @returns {Description}
     */
    describeCall(call) {
        const {name, binary} = this.functionAt(call.fn);
        const notes = FLAG_NOTES.filter((_, bit) => call.flags >> bit & 1);
        /** @type {[string, string][]} */
        const facts = [['Instructions', formatExact(call.instructions)],
                       this.describePosition(call.tick),
                       ['Thread', this.laneName(call.lane)], ['Binary', binary]];
        if (this.summary.isTimed) {
            facts.unshift([this.timeLabel, formatTime(call.length)]);
            if (call.paused)
                notes.push(`Its width also holds ${formatTime(call.paused)} of the tracer's own.`);
            if (!call.duration)
                notes.push('The clock stood still, so its width shows instructions, not time.');
        }
        return {title: name, facts, notes};
    }
}
