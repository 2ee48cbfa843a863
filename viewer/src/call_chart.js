// Draws one call with all that ran in it, for a slow call to be compared with a typical one.

import {keyOf} from './detail.js';
import {element, find, showTooltip} from './dom.js';
import {formatExact, formatShare, formatTime} from './format.js';
import {partitionPoint} from './order.js';
import {showProblem} from './status.js';
import {ROW_HEIGHT, Surface} from './surface.js';
import {INLINED_FLAG, SAMPLED_FLAG, notesOf} from './trace.js';
import {describeFaults} from './tracks.js';

/** @import {Description} from './dom.js' */
/** @import {Timeline} from './timeline.js' */
/** @import {Trace} from './trace.js' */
/** @import {Drawing} from './types' */

/** @typedef {Drawing['frames'][0]} Frame */

const FAULTS_HEIGHT = 8;
const REACH = 2; // pixels

/** @param {Frame} frame */
const isOutermost = ([depth]) => depth === 0;

/** @type {(trace: Trace, drawing: Drawing | null | undefined) => number} */
export function lengthOf({summary}, drawing) {
    const [, , , instructions = 0, time = 0] = drawing?.call ?? [];
    return summary.isTimed ? time : instructions;
}

export class CallChart {
    /** @type {Drawing | undefined} */
    #drawing;
    /** @type {Frame[][]} by depth, and then in order */
    #rows = [];
    /** The length that the chart's width stands for. */
    #span = 1;

    /**
     * @param {string} id
     * @param {Timeline} timeline
     */
    constructor(id, timeline) {
        this.timeline = timeline;
        this.caption = find(`${id}-caption`, HTMLElement);
        this.surface = new Surface(find(id, HTMLElement), () => this.#paint());
        const {canvas} = this.surface;
        canvas.addEventListener('pointermove', (event) => {
            const {frame, description} = this.#hit(event);
            canvas.style.cursor = frame ? 'pointer' : '';
            showTooltip(description, event);
        });
        canvas.addEventListener('pointerleave', () => showTooltip(undefined));
        canvas.addEventListener('click', (event) => {
            const {frame} = this.#hit(event);
            showTooltip(undefined);
            if (frame)
                this.showSource(frame[1], '', frame).catch(showProblem);
        });
    }

    /**
     * Goes to the drawn call in the timeline, and shows how a function ran during that call.
     * @param {number} fn
     * @param {string} [address] of the instruction to select
     * @param {Frame} [frame] of that function
     */
    async showSource(fn, address = '', frame = this.#longestOf((it) => it[1] === fn)) {
        const {timeline} = this;
        const {store} = timeline;
        const frames = this.#drawing?.frames ?? [];
        const outer = frame ? frames.slice(0, frames.indexOf(frame) + 1).filter(isOutermost).at(-1)
                            : this.#rows[0]?.length === 1 && this.#rows[0][0];
        const before = store.view;
        const isFound = outer && await this.showInTimeline(outer);
        const during = isFound ? keyOf(await timeline.selectedHost()) : [];
        const changes = {fn, call: [], tab: 'source', counted: 'call', address, during};
        // If the timeline has jumped, one step back is to undo both changes.
        if (before.from === store.view.from && before.to === store.view.to)
            store.jump(changes);
        else
            store.set(changes);
        find('source', HTMLElement).focus();
    }

    /**
     * The drawn call goes on through its tail calls, of which the timeline can select only one.
     * @param {Frame} [outer] that one
     * @returns {Promise<boolean>} false if it was not found
     */
    async showInTimeline(outer = this.#longestOf(isOutermost)) {
        if (!this.#drawing)
            return false;
        const {timeline} = this;
        const {call} = this.#drawing;
        if (!outer || outer[3] === call[3])
            return timeline.goTo(outer?.[1] ?? timeline.store.view.fn, call);
        const [lane, end, duration] = call;
        const [, fn, , instructions, , length] = outer;
        return timeline.goTo(fn, [lane, end, duration, instructions, length], {isPart: true});
    }

    /** @param {(frame: Frame) => boolean} isWanted */
    #longestOf(isWanted) {
        return this.#drawing?.frames.filter(isWanted).sort((a, b) => b[5] - a[5]).at(0);
    }

    /**
     * @param {Drawing | null | undefined} drawing
     * @param {number} span
     * @param {(string | Node)[]} caption
     */
    show(drawing, span, caption) {
        this.#drawing = drawing ?? undefined;
        this.#span = Math.max(span, 1);
        this.#rows = [];
        for (const frame of drawing?.frames ?? [])
            (this.#rows[frame[0]] ??= []).push(frame);
        this.caption.replaceChildren(element('p', '', ...caption));
        this.surface.frame.hidden = !drawing;
        this.surface.setExtent(this.#top + this.#rows.length * ROW_HEIGHT);
        this.surface.frame.scrollTop = 0;
        this.surface.invalidate();
    }

    get #top() {
        return this.#drawing?.faults.length ? FAULTS_HEIGHT : 0;
    }

    #paint() {
        const {surface} = this;
        const {trace} = this.timeline;
        /** @param {number} position */
        const x = (position) => Math.floor(position / this.#span * surface.width);
        const top = this.#top - surface.frame.scrollTop;
        for (const [begin, length] of this.#drawing?.faults ?? []) {
            surface.fill('fault', x(begin), top - FAULTS_HEIGHT + 1,
                         Math.max(x(begin + length) - x(begin) - 1, 1), FAULTS_HEIGHT - 3);
        }
        for (const [depth, row] of this.#rows.entries()) {
            let painted = -Infinity;
            for (const [, fn, , , begin, length] of row) {
                const {name} = trace.functionAt(fn);
                const left = Math.max(x(begin), painted);
                const right = Math.max(x(begin + length), x(begin) + 1);
                if (right > left)
                    surface.bar(surface.tint(name), name, left, right, top + depth * ROW_HEIGHT);
                painted = Math.max(painted, right);
            }
        }
    }

    /**
     * @param {MouseEvent} event
     * @returns {{frame?: Frame, description?: Description}}
     */
    #hit(event) {
        const {x, y} = this.surface.locate(event);
        const pixel = this.#span / this.surface.width;
        const [position, reach] = [x * pixel, REACH * pixel];
        const depth = Math.floor((y + this.surface.frame.scrollTop - this.#top) / ROW_HEIGHT);
        if (depth < 0) {
            const fault = this.#drawing?.faults.find(
                ([at, length]) => Math.max(at - position, position - at - length) <= reach);
            return {description: fault && {title: describeFaults(fault[1], fault[2]), facts: []}};
        }
        const row = this.#rows[depth] ?? [];
        const frame = row.at(partitionPoint(row, (it) => it[4] + it[5] < position));
        return frame && frame[4] <= position + reach
            ? {frame, description: this.#describe(frame)} : {};
    }

    /** @type {(frame: Frame) => Description} */
    #describe([, fn, flags, instructions, , length]) {
        const {trace} = this.timeline;
        const whole = lengthOf(trace, this.#drawing);
        const about = flags & SAMPLED_FLAG ? 'about ' : '';
        /** @type {[string, string][]} */
        const facts = [['Instructions', about + formatExact(instructions)],
                       ['Share of the call', about + formatShare(length, whole)]];
        if (trace.summary.isTimed)
            facts.unshift([trace.timeLabel, about + formatTime(length)]);
        const notes = [...notesOf(flags & INLINED_FLAG || flags), 'Click for its source.'];
        return {title: trace.functionAt(fn).name, facts, notes};
    }
}
