// Draws one lane of the timeline: its header, its tracks and its calls.

import {formatCount, plural} from './format.js';
import {HEADER_HEIGHT} from './layout.js';
import {partitionPoint} from './order.js';
import {ROW_HEIGHT} from './surface.js';
import {TRACKS, paintTrack} from './tracks.js';

/** @import {Call, Detail} from './detail.js' */
/** @import {LaneBox} from './layout.js' */
/** @import {Scale} from './scale.js' */
/** @import {Surface} from './surface.js' */
/** @import {Trace} from './trace.js' */
/** @import {TrackKind} from './types' */

/**
 * @typedef {{surface: Surface, scale: Scale, trace: Trace, search: string, scroll: number}} Scene
 */

/** @type {[TrackKind, string][]} the tracks whose points are also lines through the calls */
const LINED_TRACKS = [['snapshots', 'accent'], ['gaps', 'danger']];

/**
 * Of the calls that share a pixel only one is drawn, and one that the search found comes first.
 * @param {Scene} scene
 * @param {Call[]} row
 * @param {number} y
 */
function paintRow({surface, scale, trace, search}, row, y) {
    let painted = -Infinity;
    let found = -Infinity;
    for (let i = partitionPoint(row, ({end}) => end < scale.from); row[i]?.begin <= scale.to; i++) {
        const {begin, end, fn} = row[i];
        const isMatch = trace.matcher.matches(search, fn);
        const left = Math.max(scale.x(begin), isMatch ? found : painted);
        const right = Math.max(scale.x(end), scale.x(begin) + 1);
        if (right <= left)
            continue;
        const {name} = trace.functionAt(fn);
        surface.bar(isMatch ? surface.tint(name) : 'dimmed', name, left, right, y);
        painted = right;
        found = isMatch ? right : found;
    }
}

/**
 * @param {Scene} scene
 * @param {LaneBox} box
 * @param {Detail} detail
 */
function paintCalls(scene, box, detail) {
    const {surface, scale} = scene;
    const top = box.callsTop - scene.scroll;
    const end = Math.min(box.rows, Math.ceil((surface.height - top) / ROW_HEIGHT));
    for (let depth = Math.max(Math.floor(-top / ROW_HEIGHT), 0); depth < end; depth++)
        paintRow(scene, detail.rows[depth] ?? [], top + depth * ROW_HEIGHT);

    // A closed lane hints at where it goes deeper.
    for (const call of detail.rows[box.rows] ?? []) {
        const left = scale.x(call.begin);
        surface.fill('faint', left, top + box.rows * ROW_HEIGHT,
                     Math.max(scale.x(call.end) - left, 1), 2);
    }
    for (const [kind, colour] of LINED_TRACKS) {
        for (const {at} of detail.tracks.get(kind) ?? [])
            surface.fill(colour, scale.x(at), top, 1, box.rows * ROW_HEIGHT);
    }
}

/**
 * It stays in sight for as long as any of its lane does.
 * @param {LaneBox} box
 * @param {number} scroll
 */
export function headerTop(box, scroll) {
    return Math.min(Math.max(box.top, scroll), box.bottom - HEADER_HEIGHT);
}

/**
 * @param {Scene} scene
 * @param {LaneBox} box
 */
function paintHeader({surface, trace, scroll}, box) {
    const {name, pid, tid, instructions, depth} = trace.summary.lanes[box.lane];
    const y = headerTop(box, scroll) - scroll;
    const middle = y + HEADER_HEIGHT / 2;
    const left = -surface.gutter;
    surface.fill('header', left, y, surface.width - left, HEADER_HEIGHT - 1);
    if (depth)
        surface.write('muted', box.isOpen ? '▾' : '▸', left + 8, middle);

    const about = [];
    if (tid !== undefined)
        about.push(pid === tid ? `process ${pid}` : `thread ${tid} of process ${pid}`);
    if (instructions)
        about.push(`${formatCount(instructions)} instructions`);
    if (depth > box.rows)
        about.push(`click for ${plural(depth - box.rows, 'more level')}`);
    const {context} = surface;
    context.save();
    context.font = `600 ${context.font}`;
    const width = surface.write('text', name, left + 22, middle);
    context.restore();
    surface.write('muted', about.join('  ·  '), left + 34 + width, middle);
}

/**
 * @param {Scene} scene
 * @param {LaneBox} box
 * @param {Detail | undefined} detail
 */
export function paintLane(scene, box, detail) {
    if (detail)
        paintCalls(scene, box, detail);
    const {surface, scroll} = scene;
    for (const {kind, top} of box.tracks)
        paintTrack(scene, kind, detail?.tracks.get(kind) ?? [], top - scroll);
    surface.fill('panel', -surface.gutter, box.top - scroll, surface.gutter, box.bottom - box.top);
    for (const {kind, top, bottom} of box.tracks)
        surface.write('muted', TRACKS[kind].name, 8 - surface.gutter, (top + bottom) / 2 - scroll);
    paintHeader(scene, box);
}
