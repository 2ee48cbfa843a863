// The timeline: what it shows, what is selected in it, and the ways to move through it.

import {Details} from './detail.js';
import {find} from './dom.js';
import {headerTop, paintLane} from './lanes.js';
import {HEADER_HEIGHT, Layout, gutterFor} from './layout.js';
import {clamp} from './order.js';
import {Scale, paintRuler} from './scale.js';
import {showDetailStatus, showProblem} from './status.js';
import {ROW_HEIGHT, Surface} from './surface.js';
import {CUT_FLAG, INLINED_FLAG, TURN_FLAG} from './trace.js';
import {describeTrack} from './tracks.js';

/** @import {Call, Detail, Want} from './detail.js' */
/** @import {Description} from './dom.js' */
/** @import {Source} from './source.js' */
/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */
/** @import {ExampleRow} from './types' */

const REACH = 2; // pixels, for pointing at a call
const CALL_MARGIN = 0.3; // of a call that is zoomed to, on each side
const SEARCH_PIXELS = 4000;
const MOST_SEARCHES = 200;
const NARROW_REACH = 50; // to each side of a position, for a window that lacks none of its calls
const MOST_SEARCHED_LANES = 32;

/** @type {(call: Call, position: number) => number} */
const distanceTo = ({begin, end}, position) => Math.max(begin - position, position - end, 0);

/** @type {(calls: Call[], fn: number) => Call | undefined} */
const longestOf = (calls, fn) =>
    calls.filter((call) => call.fn === fn).sort((a, b) => b.instructions - a.instructions).at(0);

/**
 * Of the calls that share a tick with an example, returns the one whose cost is most like its own.
 * @type {(calls: Call[], example: ExampleRow) => Call | undefined}
 */
function nearestTo(calls, [, end, duration, instructions, length]) {
    /** @param {Call} it */
    const distance = (it) =>
        Math.abs(it.length - length) + Math.abs(it.instructions - instructions);
    return calls.filter((it) => it.tick <= end && it.tick + it.duration >= end - duration)
        .sort((a, b) => distance(a) - distance(b)).at(0);
}

/**
 * Returns a call as another answer has it, or else unchanged. Its place between two ticks depends
 * on which other calls an answer holds, so only places from one answer can be compared exactly.
 * @type {(detail: Detail | undefined, call: Call) => Call}
 */
const placeIn = (detail, call) => (detail?.rows[call.depth] ?? [])
    .filter(({fn, tick, duration, instructions}) => fn === call.fn && tick === call.tick &&
            duration === call.duration && instructions === call.instructions)
    .sort((a, b) => Math.abs(a.begin - call.begin) - Math.abs(b.begin - call.begin)).at(0) ?? call;

/** Fires "select" when `selected` changes. */
export class Timeline extends EventTarget {
    /** @type {Call | undefined} */
    selected;
    /** @type {{from: number, to: number} | undefined} the range that is being dragged out */
    marked;
    /** The value of the view's `call` that was last looked for outside the view's own detail. */
    #soughtCall = '';
    #lastMove = Promise.resolve();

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
        // Some panels are higher than others, and leave the timeline less room.
        store.watch(['tab'], () => this.selected && this.#scrollTo(this.selected));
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

    /** Whether a lane in sight shows a thread that is running traced code at the view's start. */
    get showsRunningCode() {
        const want = this.#want();
        return want.lanes.some((lane) => {
            const detail = this.details.of(lane, want);
            const states = detail?.tracks.get('running')?.filter(({at}) => at <= want.from);
            const switches = detail?.tracks.get('switches')?.filter(({at}) => at <= want.from);
            return detail?.callNear(0, want.from, 0) && states?.at(-1)?.value !== 0 &&
                   !switches?.at(-1)?.value;
        });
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
        /** @param {'grain' | 'inlinedGrain'} kind */
        const coarsest = (kind) =>
            Math.max(0, ...lanes.map((lane) => details.of(lane, scale)?.[kind] ?? 0));
        const hidden = trace.summary.lanes.length - this.layout.boxes.length;
        showDetailStatus(trace, scale, {grain: coarsest('grain'), hidden, isBusy: details.isBusy,
                                        inlinedGrain: coarsest('inlinedGrain')});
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
        const shown = this.details.of(lane, this.scale)?.callNear(depth, position, 0);
        // An inlined frame that the view cuts short is better known as it was.
        this.selected = (shown && shown.flags & CUT_FLAG ? [old, shown] : [shown, old]).find(isIt);
        if (this.selected !== old)
            this.dispatchEvent(new Event('select'));

        const sought = String(this.store.view.call);
        if (sought !== this.#soughtCall && lane in this.trace.summary.lanes)
            this.#restoreSelected(isIt).catch(showProblem);
        this.#soughtCall = sought;
    }

    /**
     * A link or the Back button may name a call that is too short for the view, or outside it.
     * @param {(call: Call | undefined) => boolean} isIt
     */
    async #restoreSelected(isIt) {
        const {call: named} = this.store.view;
        const [lane, depth, position] = named;
        const call = this.selected ??
                     (await this.#detailAround(lane, position))?.callNear(depth, position, 0);
        if (!call || !isIt(call) || String(this.store.view.call) !== String(named))
            return;
        this.selected = call;
        this.dispatchEvent(new Event('select'));
        this.#scrollTo(call);
        this.invalidate();
    }

    /** The selected call or, if that is an inlined frame, the call that has its code. */
    async selectedHost() {
        const {selected} = this;
        if (!selected || !(selected.flags & INLINED_FLAG))
            return selected;
        const [lane, depth, position] = this.store.view.call;
        const detail = await this.#detailAround(lane, position);
        return Array.from({length: depth}, (_, above) => detail?.callNear(above, position, 0))
            .filter((call) => call && !(call.flags & INLINED_FLAG)).at(-1);
    }

    /** @type {(lane: number, from: number, to: number) => Promise<Detail | undefined>} */
    async #detailOf(lane, from, to) {
        const want = {from: Math.max(from, 0), to, pixels: SEARCH_PIXELS, lanes: [lane]};
        await this.#fetch(want);
        return this.details.of(lane, want);
    }

    /** @type {(lane: number, position: number) => Promise<Detail | undefined>} */
    #detailAround(lane, position) {
        return this.#detailOf(lane, position - NARROW_REACH, position + NARROW_REACH);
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

    showAll() {
        this.store.jump({from: 0, to: 0});
        if (this.selected)
            this.#scrollTo(this.selected);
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
        this.#soughtCall = String(this.store.view.call);
        this.selected = call;
        this.dispatchEvent(new Event('select'));
        this.#scrollTo(call, room);
    }

    /** @type {(call: Call, room?: number) => void} */
    #scrollTo(call, room = ROW_HEIGHT) {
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
        // A move may have to wait for the server, and the next starts from where it ends.
        this.#lastMove = this.#lastMove.catch(() => {}).then(() => this.#move(across, down));
        return this.#lastMove;
    }

    /** @type {(across: number, down: number) => Promise<void>} */
    async #move(across, down) {
        const {selected} = this;
        if (!selected) {
            const {scale} = this;
            const lane = this.#visibleBoxes().find(({rows}) => rows)?.lane ?? -1;
            const detail = this.details.of(lane, scale);
            this.select(detail?.callNear(0, scale.from + scale.span / 2, Infinity));
            return;
        }
        const next = await (across ? this.#neighbourOf(selected, across)
                                   : this.#relativeOf(selected, down));
        if (!next || !this.selected)
            return;
        const {from, to, span} = this.scale;
        if (next.end < from || next.begin > to) {
            const middle = clamp(selected.begin, next.begin, next.end);
            this.show({from: middle - span / 2, to: middle + span / 2});
        }
        this.select(next);
    }

    /**
     * Finds a call's caller, or the callee that is nearest to the middle of its part in view.
     * @param {Call} call
     * @param {number} down -1 or 1
     */
    async #relativeOf(call, down) {
        const {from, to} = this.scale;
        /** @param {Detail | undefined} detail */
        const search = (detail) => {
            const {begin, end} = placeIn(detail, call);
            const middle = clamp(clamp((begin + end) / 2, from, to), begin, end);
            return (detail?.rows[call.depth + down] ?? [])
                .filter((other) => down < 0 ? other.begin <= begin && end <= other.end
                                            : begin <= other.begin && other.end <= end)
                .sort((a, b) => distanceTo(a, middle) - distanceTo(b, middle)).at(0);
        };
        return search(this.details.of(call.lane, this.scale)) ??
               search(await this.#detailOf(call.lane, call.begin - 1, call.end + 1));
    }

    /**
     * Finds the next or the previous call at the same depth. A wide window leaves out short calls,
     * so this widens the window until it has one, and then narrows it to look for a nearer one.
     * @param {Call} call
     * @param {number} across -1 or 1
     */
    async #neighbourOf(call, across) {
        const {lane, depth} = call;
        const edge = across > 0 ? call.end : call.begin;
        /** @param {number} reach */
        const search = async (reach) => {
            const ends = [edge - across, edge + across * reach];
            const detail = await this.#detailOf(lane, Math.min(...ends), Math.max(...ends));
            const row = detail?.rows[depth] ?? [];
            const {begin, end} = placeIn(detail, call);
            return across > 0 ? row.find((it) => it.begin >= end && it.end > end)
                              : row.filter((it) => it.end <= begin && it.begin < begin).at(-1);
        };
        let reach = Math.max(call.end - call.begin, NARROW_REACH);
        let found = await search(reach);
        for (; !found && reach < this.scale.length; reach *= 16)
            found = await search(16 * reach);
        while (found && distanceTo(found, edge) + NARROW_REACH < reach / 2) {
            reach = distanceTo(found, edge) + NARROW_REACH;
            found = await search(reach) ?? found;
        }
        return found;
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
     * @param {ExampleRow} example
     * @param {boolean} isPart
     */
    async #find(fn, example, isPart) {
        const [lane, end, duration, instructions, length] = example;
        const stride = Math.max(duration ? 2 * duration : instructions * SEARCH_PIXELS / 8, 100);
        for (let from = end - duration, left = MOST_SEARCHES; left > 0; from += stride, left--) {
            const want = {from, to: from + stride, pixels: SEARCH_PIXELS, lanes: [lane]};
            await this.#fetch(want);
            const calls = this.details.of(lane, want)?.rows.flat() ?? [];
            const ending = calls.filter((it) => it.fn === fn && it.tick + it.duration === end);
            // `latency` and the timeline may put the edges of a stay in inlined code apart.
            const likely = calls.filter((it) => it.fn === fn && (
                it.flags & INLINED_FLAG || (isPart && it.instructions === instructions)));
            // Several calls with as many instructions can end at one tick.
            const call = ending.find((it) => it.instructions === instructions &&
                                             it.duration === duration && it.length === length) ??
                         ending.find((it) => it.flags & TURN_FLAG) ??
                         nearestTo(likely, example);
            if (call || calls.length === 0 || calls.some(({tick}) => tick > end))
                return call;
        }
        return undefined;
    }

    /**
     * @param {number} fn
     * @param {ExampleRow} example
     * @param {{isPart?: boolean}} [options] whether the call takes only some of the example's ticks
     * @returns {Promise<boolean>} false if the call was left out, and only its place is shown
     */
    async goTo(fn, example, {isPart = false} = {}) {
        const [lane, end, duration, instructions] = example;
        const call = lane in this.trace.summary.lanes ? await this.#find(fn, example, isPart)
                                                      : undefined;
        this.zoomTo(call ?? {begin: end - duration, end: end + (duration ? 0 : instructions)});
        this.#open(lane);
        this.select(call, this.surface.height / 2);
        if (!call)
            this.store.set({scroll: this.layout.boxFrom(lane)?.top ?? 0});
        return call !== undefined;
    }

    /**
     * Goes to a call that no histogram has, because its start or its end is not in the trace. Such
     * a call is either long, or lies where its thread's trace begins or ends.
     * @param {number} fn
     * @returns {Promise<boolean>} false if none was found
     */
    async goToIncomplete(fn) {
        const lanes = [...this.trace.summary.lanes.entries()].filter(([, {depth}]) => depth)
            .sort(([, a], [, b]) => b.instructions - a.instructions).slice(0, MOST_SEARCHED_LANES);
        for (const [lane, {begin, end}] of lanes) {
            const margin = (end - begin) / SEARCH_PIXELS + NARROW_REACH;
            for (const [from, to] of [[begin, end], [end - margin, end], [begin, begin + margin]]) {
                const calls = (await this.#detailOf(lane, from, to + 1))?.rows.flat() ?? [];
                const call = longestOf(calls, fn);
                if (call) {
                    this.zoomTo(call);
                    this.select(call, this.surface.height / 2);
                    return true;
                }
            }
        }
        return false;
    }
}
