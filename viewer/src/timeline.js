// The timeline: what it shows, what is selected in it, and the ways to move through it.

import {Details} from './detail.js';
import {find} from './dom.js';
import {headerTop, paintLane} from './lanes.js';
import {HEADER_HEIGHT, Layout, gutterFor} from './layout.js';
import {clamp} from './order.js';
import {Scale, paintRuler} from './scale.js';
import {showDetailStatus, showProblem} from './status.js';
import {ROW_HEIGHT, Surface} from './surface.js';
import {TURN_FLAG} from './trace.js';
import {describeTrack} from './tracks.js';

/** @import {Call, Want} from './detail.js' */
/** @import {Description} from './dom.js' */
/** @import {Source} from './source.js' */
/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */

/** @typedef {{lane: number, end: number, duration: number, instructions: number}} Example */

const REACH = 2; // pixels, for pointing at a call
const CALL_MARGIN = 0.3; // of a call that is zoomed to, on each side
const SEARCH_PIXELS = 4000;
const MOST_SEARCHES = 200;

/** Fires "select" when `selected` changes. */
export class Timeline extends EventTarget {
    /** @type {Call | undefined} */
    selected;
    /** @type {{from: number, to: number} | undefined} the range that is being dragged out */
    marked;

    /**
     * @param {Trace} trace
     * @param {Source} source
     * @param {Store} store
     */
    constructor(trace, source, store) {
        super();
        this.trace = trace;
        this.store = store;
        this.details = new Details(source);
        const gutter = gutterFor(trace.summary.lanes);
        this.layout = new Layout([], [], store.view);
        this.surface = new Surface(find('timeline', HTMLElement), () => this.#paint(), gutter);
        this.ruler = new Surface(find('ruler', HTMLElement),
                                 () => paintRuler(this.ruler, this.scale, trace), gutter);

        const {frame} = this.surface;
        store.watch(['toggled', 'from', 'to'], () => this.#layOut());
        store.watch(['scroll'], () => frame.scrollTop = store.view.scroll);
        store.watch(['search', 'call'], () => this.invalidate());
        frame.addEventListener('scroll', () => store.set({scroll: frame.scrollTop}));
    }

    get scale() {
        return new Scale(this.store.view, this.trace.summary.length, this.surface.width);
    }

    invalidate() {
        this.surface.invalidate();
        this.ruler.invalidate();
    }

    /** The first lane in sight stays where it is, whichever come and go above it. */
    #layOut() {
        const {frame} = this.surface;
        const [anchor] = this.#visibleBoxes();
        const inside = frame.scrollTop - anchor?.top;
        this.layout = new Layout(this.trace.summary.lanes, this.store.view.toggled, this.scale);
        this.surface.setExtent(this.layout.height);
        const box = anchor && this.layout.boxFrom(anchor.lane);
        if (box && box.top !== anchor.top)
            frame.scrollTop = box.top + inside;
        this.invalidate();
    }

    #visibleBoxes() {
        const {scrollTop, clientHeight} = this.surface.frame;
        return this.layout.between(scrollTop, scrollTop + clientHeight);
    }

    #want() {
        const {from, to, pixels} = this.scale;
        return {from, to, pixels, lanes: this.#visibleBoxes().map(({lane}) => lane)};
    }

    /** The recorded times of what is in view. It may be drawn well after its tick. */
    async ticksInView() {
        const want = this.#want();
        if (want.lanes.length)
            await this.#fetch(want);
        const firsts = want.lanes.map(
            (lane) => this.details.of(lane, want)?.firstTickFrom(want.from) ?? Infinity);
        return {from: Math.max(Math.min(Math.floor(want.from), ...firsts), 0),
                to: Math.ceil(want.to)};
    }

    #paint() {
        const {surface, scale, trace, details} = this;
        const scroll = surface.frame.scrollTop;
        const boxes = this.#visibleBoxes();
        for (const position of scale.ticks().positions)
            surface.fill('grid', scale.x(position), 0, 1, surface.height);
        const scene = {surface, scale, trace, scroll, search: this.store.view.search};
        for (const box of boxes)
            paintLane(scene, box, details.of(box.lane, scale));
        this.#findSelected();
        this.#paintSelected(scale, scroll);
        this.#paintMarked(scale);

        const want = this.#want();
        const {lanes} = want;
        if (lanes.length && !details.isBusy && details.lacks(want))
            this.#fetch(want).catch(showProblem);
        const grain = Math.max(0, ...lanes.map((lane) => details.of(lane, scale)?.grain ?? 0));
        const hidden = trace.summary.lanes.length - this.layout.boxes.length;
        showDetailStatus(trace, scale, {grain, hidden, isBusy: details.isBusy});
    }

    /** @type {(scale: Scale, scroll: number) => void} */
    #paintSelected(scale, scroll) {
        const call = this.selected;
        const box = call && this.layout.boxFrom(call.lane);
        if (!call || box?.lane !== call.lane || call.depth >= box.rows)
            return;
        const y = box.callsTop + call.depth * ROW_HEIGHT;
        if (y >= headerTop(box, scroll) + HEADER_HEIGHT)
            this.surface.outline(scale.x(call.begin), scale.x(call.end), y - scroll);
    }

    /** @param {Scale} scale */
    #paintMarked(scale) {
        if (!this.marked)
            return;
        const {surface, marked: {from, to}} = this;
        surface.fill('marked', scale.x(from), 0, scale.x(to) - scale.x(from), surface.height);
        surface.write('text', this.trace.formatLength(to - from), scale.x(from) + 6,
                      surface.height - 14);
    }

    /** @param {Want} want */
    async #fetch(want) {
        try {
            await this.details.fetch(want);
            showProblem(undefined);
        } finally {
            this.invalidate();
        }
    }

    /** A call that is too short for this zoom stays selected. */
    #findSelected() {
        const {call: [lane, depth, position], fn} = this.store.view;
        const old = this.selected;
        /** @param {Call | undefined} call */
        const isIt = (call) => call?.fn === fn && call.lane === lane && call.depth === depth &&
                               call.begin <= position && position <= call.end;
        this.selected = [this.details.of(lane, this.scale)?.callNear(depth, position, 0), old]
            .find(isIt);
        if (this.selected !== old)
            this.dispatchEvent(new Event('select'));
    }

    /**
     * What lies at a point of the canvas.
     * @param {{x: number, y: number}} point
     * @returns {{header?: number, call?: Call, description?: Description}}
     */
    hit({x, y}) {
        const {scale, trace} = this;
        const scroll = this.surface.frame.scrollTop;
        const down = y + scroll;
        const [box] = this.layout.between(down, down + 1);
        if (!box)
            return {};
        if (down < headerTop(box, scroll) + HEADER_HEIGHT)
            return {header: box.lane};

        const detail = this.details.of(box.lane, scale);
        const track = box.tracks.find(({bottom}) => down < bottom);
        if (track) {
            const points = detail?.tracks.get(track.kind) ?? [];
            return {description: describeTrack({scale, trace}, track.kind, points, x)};
        }
        const depth = Math.floor((down - box.callsTop) / ROW_HEIGHT);
        const call = depth < box.rows
            ? detail?.callNear(depth, scale.position(x), REACH * scale.pixel) : undefined;
        return {call, description: call && trace.describeCall(call)};
    }

    /** @param {{from: number, to: number}} range */
    show(range) {
        const {from, to, span, length} = new Scale(range, this.trace.summary.length, 1);
        this.store.set(span < length ? {from, to} : {from: 0, to: 0});
    }

    /** @param {number} lane */
    toggle(lane) {
        const {toggled} = this.store.view;
        const others = toggled.filter((other) => other !== lane);
        this.store.set({toggled: others.length < toggled.length ? others : [...toggled, lane]});
        const {frame} = this.surface;
        frame.scrollTop = Math.min(frame.scrollTop, this.layout.boxFrom(lane)?.top ?? 0);
    }

    /** @param {number} lane */
    #open(lane) {
        const box = this.layout.boxFrom(lane);
        if (box?.lane === lane && !box.isOpen)
            this.toggle(lane);
    }

    /** Opens or closes the lane of the selected call, or else the first in sight. */
    toggleCurrent() {
        const lane = this.selected?.lane ?? this.#visibleBoxes().at(0)?.lane;
        if (lane !== undefined)
            this.toggle(lane);
    }

    /**
     * @param {Call | undefined} call
     * @param {number} [room] to leave in sight from its top down, in pixels
     */
    select(call, room = ROW_HEIGHT) {
        if (!call) {
            this.store.set({call: []});
            return;
        }
        this.store.set({fn: call.fn, call: [call.lane, call.depth, (call.begin + call.end) / 2]});
        this.selected = call;
        this.dispatchEvent(new Event('select'));
        if (call.depth >= (this.layout.boxFrom(call.lane)?.rows ?? Infinity))
            this.#open(call.lane);

        const {frame} = this.surface;
        const y = (this.layout.boxFrom(call.lane)?.callsTop ?? 0) + call.depth * ROW_HEIGHT;
        const callers = Math.floor(frame.clientHeight / 4 / ROW_HEIGHT);
        if (y < frame.scrollTop + HEADER_HEIGHT || y + room > frame.scrollTop + frame.clientHeight)
            frame.scrollTop = y - HEADER_HEIGHT - callers * ROW_HEIGHT;
    }

    /**
     * Selects a call beside, above or below the selected one, or else one in the middle.
     * @param {number} across -1, 0 or 1
     * @param {number} down likewise
     */
    moveSelection(across, down) {
        const {selected, scale} = this;
        const lane = selected?.lane ?? this.#visibleBoxes().find(({rows}) => rows)?.lane;
        const detail = lane === undefined ? undefined : this.details.of(lane, scale);
        if (!detail || !selected) {
            this.select(detail?.callNear(0, scale.from + scale.span / 2, Infinity));
            return;
        }
        const {begin, end, depth} = selected;
        const middle = clamp((begin + end) / 2, scale.from, scale.to);
        const here = detail.callNear(depth + down, middle, down ? (end - begin) / 2 : Infinity);
        const row = detail.rows[depth + down];
        const next = here && row[row.indexOf(here) + across];
        if (!next)
            return;
        this.select(next);
        if (next.end < scale.from || next.begin > scale.to)
            this.show({from: next.begin - scale.span / 2, to: next.begin + scale.span / 2});
    }

    /** @param {{begin: number, end: number}} call */
    zoomTo({begin, end}) {
        const margin = Math.max((end - begin) * CALL_MARGIN, 2);
        this.store.jump({from: Math.max(begin - margin, 0), to: end + margin});
    }

    /**
     * A histogram knows only at which tick a call ended, and a tick may be long. So this looks at
     * one window after another, each fine enough to have the call, until that tick has passed.
     * @param {number} fn
     * @param {Example} example
     */
    async #find(fn, {lane, end, duration, instructions}) {
        const stride = Math.max(duration ? 2 * duration : instructions * SEARCH_PIXELS / 8, 100);
        for (let from = end - duration, left = MOST_SEARCHES; left > 0; from += stride, left--) {
            const want = {from, to: from + stride, pixels: SEARCH_PIXELS, lanes: [lane]};
            await this.#fetch(want);
            const calls = this.details.of(lane, want)?.rows.flat() ?? [];
            const ending = calls.filter((it) => it.fn === fn && it.tick + it.duration === end);
            const call = ending.find((it) => it.instructions === instructions) ??
                         ending.find((it) => it.flags & TURN_FLAG);
            if (call || calls.length === 0 || calls.some(({tick}) => tick > end))
                return call;
        }
        return undefined;
    }

    /**
     * @param {number} fn
     * @param {Example} example
     * @returns {Promise<boolean>} false if the call was left out, and only its place is shown
     */
    async goTo(fn, example) {
        const {lane, end, duration, instructions} = example;
        const call = lane in this.trace.summary.lanes ? await this.#find(fn, example) : undefined;
        this.zoomTo(call ?? {begin: end - duration, end: end + (duration ? 0 : instructions)});
        this.#open(lane);
        this.select(call, this.surface.height / 2);
        if (!call)
            this.store.set({scroll: this.layout.boxFrom(lane)?.top ?? 0});
        return call !== undefined;
    }
}
