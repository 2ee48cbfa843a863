// Where each lane, and each of its parts, lies in the timeline's height.

import {partitionPoint} from './order.js';
import {ROW_HEIGHT} from './surface.js';
import {TRACKS} from './tracks.js';

/** @import {Lane, TrackKind} from './types' */

/**
 * @typedef {{kind: TrackKind, top: number, bottom: number}} TrackBox
 * @typedef {{lane: number, isOpen: boolean, tracks: TrackBox[], rows: number,
 *            top: number, callsTop: number, bottom: number}} LaneBox
 */

export const HEADER_HEIGHT = 24;

const CLOSED_ROWS = 6;
const LANE_MARGIN = 6;
const GUTTER_WIDTH = 84;
const MANY_LANES = 32;

/**
 * The room for the names of the tracks, if any has one.
 * @param {Lane[]} lanes
 */
export function gutterFor(lanes) {
    return lanes.some(({tracks}) => tracks.some((kind) => TRACKS[kind].name)) ? GUTTER_WIDTH : 0;
}

export class Layout {
    /** @type {LaneBox[]} */
    boxes = [];
    height = 0;

    /**
     * A closed lane shows only its outermost calls. They start closed if there are several. Of
     * many, those that have nothing in the range are left out.
     * @param {Lane[]} lanes
     * @param {number[]} toggled
     * @param {{from: number, to: number}} range
     */
    constructor(lanes, toggled, {from, to}) {
        const startsOpen = lanes.filter(({depth}) => depth > 0).length <= 1;
        for (const [lane, {begin, end, depth, tracks: kinds}] of lanes.entries()) {
            if (lanes.length > MANY_LANES && (end < from || begin > to))
                continue;
            const isOpen = startsOpen !== toggled.includes(lane);
            const rows = isOpen ? depth : Math.min(depth, CLOSED_ROWS);
            const top = this.height;
            let y = top + HEADER_HEIGHT;
            const tracks = kinds.map((kind) => ({kind, top: y, bottom: y += TRACKS[kind].height}));
            this.height = y + rows * ROW_HEIGHT + LANE_MARGIN;
            this.boxes.push({lane, isOpen, tracks, rows, top, callsTop: y, bottom: this.height});
        }
    }

    /**
     * Its box or, if it is left out, the next.
     * @param {number} lane
     */
    boxFrom(lane) {
        return this.boxes.at(partitionPoint(this.boxes, (box) => box.lane < lane));
    }

    /**
     * @param {number} top
     * @param {number} bottom
     */
    between(top, bottom) {
        return this.boxes.slice(partitionPoint(this.boxes, (box) => box.bottom <= top),
                                partitionPoint(this.boxes, (box) => box.top < bottom));
    }
}
