// The summary of the trace, and how the page speaks of what is in it.

import {formatClock, formatCount, formatExact, formatTime, plural} from './format.js';
import {Matcher} from './search.js';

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
    'It was inlined, so this is a stay in its code, and no call.',
    'At this zoom it may hide short interruptions. Zoom in for its numbers.',
    'It may go on beyond the view. Zoom out for its numbers.',
];
export const TURN_FLAG = 1 << 6;
export const INLINED_FLAG = 1 << 7;
export const SAMPLED_FLAG = 1 << 8;
export const CUT_FLAG = 1 << 9;

/** @param {number} flags */
export const notesOf = (flags) => FLAG_NOTES.filter((_, bit) => flags >> bit & 1);

/** @type {TracedFunction} */
const LEFT_OUT = {
    fn: -1, name: '[name left out]', binary: '', calls: 0,
    selfInstructions: 0, totalInstructions: 0, selfTime: 0, totalTime: 0,
};

export class Trace {
    /** @param {Summary} summary */
    constructor(summary) {
        this.summary = summary;
        this.matcher = new Matcher(summary.functions);
        this.formatLength = summary.isTimed ? formatTime : formatCount;
        this.timeLabel = summary.isModelled ? 'Modelled time' : 'Time';
    }

    /** @param {number} fn */
    functionAt(fn) {
        return this.summary.functions[fn] ?? LEFT_OUT;
    }

    /** @param {number} fn */
    isInlined(fn) {
        return this.functionAt(fn).calls === null;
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
        const notes = notesOf(call.flags);
        /** @type {[string, string][]} */
        const facts = [this.describePosition(call.tick), ['Thread', this.laneName(call.lane)],
                       ['Binary', binary]];
        if (call.flags & (SAMPLED_FLAG | CUT_FLAG))
            return {title: name, facts, notes};
        facts.unshift(['Instructions', formatExact(call.instructions)]);
        if (this.summary.isTimed) {
            facts.unshift([this.timeLabel, formatTime(call.length)]);
            if (call.paused)
                notes.push(`Its width also holds ${formatTime(call.paused)} of the tracer's own.`);
            if (!call.duration)
                notes.push('It lies between two ticks, so its width shows instructions, not time.');
        }
        return {title: name, facts, notes};
    }
}
