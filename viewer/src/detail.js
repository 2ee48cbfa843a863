// The calls and points that are at hand for each lane, and asking for those that the view lacks.

import {partitionPoint} from './order.js';

/** @import {Source} from './source.js' */
/** @import {LaneAnswer, TrackKind, WindowAnswer} from './types' */

/**
 * `begin` and `end` are where it is drawn. `tick` and `duration` are what was recorded.
 * `length` is the call's share of the time between ticks, without the tracer's pauses.
 * @typedef {{lane: number, depth: number, fn: number, flags: number, instructions: number,
 *            tick: number, duration: number, length: number, paused: number,
 *            begin: number, end: number}} Call
 * @typedef {{at: number, tick: number, count: number, value: number | string}} Point
 * @typedef {{from: number, to: number, pixels: number, lanes: number[]}} Want
 */

const MARGIN = 0.25; // of the view, on each side, so that a pan has something to show at once
const MOST_LANES = 128;
const MOST_PIXELS = 16384; // as the server has it
const REMEMBERED_LANES = 512;

/**
 * The numbers by which the server finds a call again, starting with its function.
 * @type {(call: Call | undefined) => number[]}
 */
export const keyOf = (call) => call ? [
    call.fn, call.lane, call.tick, call.duration, call.instructions,
    Math.round(1000 * (call.begin - call.tick))] : [];

/** One lane's part of one answer. */
export class Detail {
    /** @type {Call[][]} by depth, and then in order */
    rows = [];
    /** @type {Map<TrackKind, Point[]>} */
    tracks = new Map();

    /**
     * @param {WindowAnswer} answer
     * @param {LaneAnswer} part
     */
    constructor({from, to, grain, inlinedGrain}, {lane, calls, tracks}) {
        this.from = from;
        this.to = to;
        this.grain = grain;
        this.inlinedGrain = inlinedGrain;
        for (const row of calls) {
            const [depth, fn, flags, instructions, tick, duration, early, late, length, paused] =
                row;
            const begin = tick + early / 1000;
            const end = tick + duration + late / 1000;
            (this.rows[depth] ??= []).push(
                {lane, depth, fn, flags, instructions, tick, duration, length, paused, begin, end});
        }
        for (const [kind, rows] of Object.entries(tracks)) {
            this.tracks.set(/** @type {TrackKind} */ (kind), rows.map(
                ([tick, shift, count, value]) => ({at: tick + shift / 1000, tick, count, value})));
        }
    }

    /** @param {{from: number, to: number}} range */
    covers({from, to}) {
        return this.from <= from && to <= this.to;
    }

    /**
     * The earliest tick that has a call's start or end drawn at the position or later.
     * @param {number} position
     */
    firstTickFrom(position) {
        return this.rows.reduce((first, row) => {
            const call = row.at(partitionPoint(row, ({end}) => end < position));
            return Math.min(first, call ? call.tick + (call.begin < position ? call.duration : 0)
                                        : Infinity);
        }, Infinity);
    }

    /**
     * The call of a row that is nearest to a position, if it is within `reach`.
     * @param {number} depth
     * @param {number} position
     * @param {number} reach
     */
    callNear(depth, position, reach) {
        const row = this.rows[depth] ?? [];
        const next = partitionPoint(row, ({end}) => end <= position);
        /** @param {Call} call */
        const distance = ({begin, end}) => Math.max(begin - position, position - end, 0);
        return row.slice(Math.max(next - 1, 0), next + 1).reverse()
            .filter((call) => distance(call) <= reach)
            .sort((a, b) => distance(a) - distance(b)).at(0);
    }
}

/** Asks for one window at a time, so that a fast zoom skips the views that it passes through. */
export class Details {
    /** @type {Map<number, {latest: Detail, widest: Detail}>} */
    #lanes = new Map();
    #asked = '';
    /** @type {Promise<void> | undefined} */
    #pending;

    /** @param {Source} source */
    constructor(source) {
        this.source = source;
    }

    /**
     * The best that there is to show of a lane in a range.
     * @param {number} lane
     * @param {{from: number, to: number}} range
     */
    of(lane, range) {
        const known = this.#lanes.get(lane);
        return known && (known.latest.covers(range) ? known.latest : known.widest);
    }

    /** @param {Want} want */
    lacks(want) {
        if (JSON.stringify(want) === this.#asked)
            return false;
        if (!this.source.decodes)
            return !this.#asked;
        const pixel = (want.to - want.from) / want.pixels;
        return want.lanes.some((lane) => {
            const detail = this.#lanes.get(lane)?.latest;
            return !detail?.covers(want) ||
                   Math.max(detail.grain, detail.inlinedGrain) > pixel * 1.1;
        });
    }

    get isBusy() {
        return this.#pending !== undefined;
    }

    /** @param {Want} want */
    async fetch(want) {
        while (this.#pending)
            await this.#pending.catch(() => {}); // its own caller reports that
        if (!this.lacks(want))
            return;
        this.#asked = JSON.stringify(want);
        this.#pending = this.#ask(want).finally(() => this.#pending = undefined);
        await this.#pending;
    }

    /** @param {Want} want */
    async #ask(want) {
        const width = want.to - want.from;
        const from = Math.max(Math.floor(want.from - width * MARGIN), 0);
        const to = Math.ceil(want.to + width * MARGIN);
        const pixels = Math.min(Math.ceil(want.pixels * (to - from) / width), MOST_PIXELS);
        const lanes = want.lanes.slice(0, MOST_LANES);
        const answer = await this.source.window({from, to, pixels, lanes});

        if (this.#lanes.size > REMEMBERED_LANES)
            this.#lanes.clear();
        for (const part of answer.lanes) {
            const latest = new Detail(answer, part);
            const widest = this.#lanes.get(part.lane)?.widest;
            this.#lanes.set(part.lane, {latest, widest: widest?.covers(latest) ? widest : latest});
        }
    }
}
