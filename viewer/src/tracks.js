// The tracks beside the calls: how each kind is drawn, and what its points mean.

import {formatExact, formatTime, plural} from './format.js';
import {partitionPoint} from './order.js';
import {ROW_HEIGHT} from './surface.js';

/** @import {Point} from './detail.js' */
/** @import {Description} from './dom.js' */
/** @import {Scale} from './scale.js' */
/** @import {Surface} from './surface.js' */
/** @import {Trace} from './trace.js' */
/** @import {TrackKind} from './types' */

/**
 * A state lasts from its point to the next, a delay for as long as its value says, and an event
 * has no length.
 * @typedef {{surface: Surface, left: number, right: number, y: number, label: string,
 *            point: Point, highest: number}} Interval
 * @typedef {{name: string, height: number, shape: 'state' | 'delay' | 'event',
 *            label: (value: number | string, count: number) => string,
 *            paint: (interval: Interval) => void}} Track
 */

const STRIP_HEIGHT = 7;
const DELAY_HEIGHT = 14;
const GRAPH_HEIGHT = 36;
const REACH = 4; // pixels, for pointing at an event

/** @param {Interval} interval */
function paintRunning({surface, left, right, y, point}) {
    if (point.value)
        surface.fill('running', left, y + 1, right - left, STRIP_HEIGHT - 3);
    if (point.count > 1)
        surface.fill('running', left, y + 1, 1, STRIP_HEIGHT - 3);
}

/** @param {Interval} interval */
function paintFrequency({surface, left, right, y, label, point, highest}) {
    const height = Math.round((GRAPH_HEIGHT - 4) * Number(point.value) / highest);
    const top = y + GRAPH_HEIGHT - 2 - height;
    surface.fill('graph', left, top, right - left, height);
    surface.fill('accent', left, top, right - left, 1.5);
    if (right - left > 70)
        surface.write('text', label, left + 5, top + (height > GRAPH_HEIGHT / 2 ? 10 : -7));
}

/**
 * @param {(interval: Interval) => string | undefined} colourOf
 * @returns {Track['paint']}
 */
const bars = (colourOf) => (interval) => {
    const colour = colourOf(interval);
    const {surface, left, right, y, label, point} = interval;
    if (colour)
        surface.bar(colour, label, left, right, y);
    else if (point.count > 1)
        surface.fill('tint-unknown', left, y, 1, ROW_HEIGHT - 1);
};

/**
 * @param {string} name
 * @param {string} colour
 * @returns {Track}
 */
const events = (name, colour) => ({
    name, height: ROW_HEIGHT, shape: 'event', label: String,
    paint({surface, left, y}) {
        const {context} = surface;
        context.fillStyle = surface.colour(colour);
        context.beginPath();
        context.moveTo(left - 3.5, y + 4);
        context.lineTo(left + 4.5, y + 4);
        context.lineTo(left + 0.5, y + ROW_HEIGHT - 3);
        context.fill();
    },
});

/**
 * @param {string} name
 * @param {string} colour
 * @param {Track['label']} label
 * @returns {Track}
 */
const delays = (name, colour, label) => ({
    name, height: DELAY_HEIGHT, shape: 'delay', label,
    paint: ({surface, left, right, y}) =>
        surface.fill(colour, left, y + 3, right - left, DELAY_HEIGHT - 6),
});

/** @type {(time: number | string, count: number) => string} */
export const describeFaults = (time, count) =>
    plural(count, 'page fault') + (time ? `, ${formatTime(Number(time))}` : '');

/** @type {Track['label']} */
const describePauses = (time, count) => plural(count, 'pause') + (
    time ? `, ${formatTime(Number(time))}, in no function's time` : ' in tracing');

/** @type {Record<TrackKind, Track>} */
export const TRACKS = {
    running: {
        name: '', height: STRIP_HEIGHT, shape: 'state', paint: paintRunning,
        label: (value) => value ? 'Running' : 'Waiting, or in code that is not traced',
    },
    switches: {
        name: 'Switches', height: ROW_HEIGHT, shape: 'state',
        label: (value) => ['on a CPU', 'switched out', 'preempted'][Number(value)],
        paint: bars(({point}) => [undefined, 'tint-unknown', 'tint-1'][Number(point.value)]),
    },
    thread: {
        name: 'Switches', height: ROW_HEIGHT, shape: 'state',
        label: (value) => String(value) || 'idle, or another task',
        paint: bars(({surface, point, label}) => point.value ? surface.tint(label) : undefined),
    },
    frequency: {
        name: 'Frequency', height: GRAPH_HEIGHT, shape: 'state', paint: paintFrequency,
        label: (value) => `${value} MHz`,
    },
    sleep: {
        name: 'C-state', height: ROW_HEIGHT, shape: 'state', label: (value) => `C${value}`,
        paint: bars(({point}) => point.value ? `tint-${4 + Number(point.value) % 4}` : undefined),
    },
    pebs: events('PEBS', 'pebs'),
    ptwrite: events('PTWRITE', 'ptwrite'),
    faults: delays('Page faults', 'fault', describeFaults),
    pauses: delays('Tracer', 'faint', describePauses),
    snapshots: events('Snapshots', 'accent'),
    gaps: events('Gaps', 'danger'),
};

/**
 * Where a delay or an event ends.
 * @type {(track: Track, point: Point) => number}
 */
const endOf = ({shape}, {at, value}) => at + (shape === 'delay' ? Number(value) : 0);

/**
 * @param {{surface: Surface, scale: Scale}} scene
 * @param {TrackKind} kind
 * @param {Point[]} points
 * @param {number} y
 */
export function paintTrack({surface, scale}, kind, points, y) {
    const track = TRACKS[kind];
    const first = Math.max(partitionPoint(points, ({at}) => at < scale.from) - 1, 0);
    const shown = points.slice(first, partitionPoint(points, ({at}) => at <= scale.to));
    const highest = shown.reduce((most, {value}) => Math.max(most, Number(value)), 1);
    for (const [index, point] of shown.entries()) {
        const left = scale.x(point.at);
        const end = track.shape === 'state' ? shown[index + 1]?.at ?? scale.length
                                            : endOf(track, point);
        if (end >= scale.from) {
            track.paint({surface, left, right: Math.max(scale.x(end), left + 1), y, point, highest,
                         label: track.label(point.value, point.count)});
        }
    }
}

/**
 * @param {{scale: Scale, trace: Trace}} scene
 * @param {TrackKind} kind
 * @param {Point[]} points
 * @param {number} x
 * @returns {Description | undefined}
 */
export function describeTrack({scale, trace}, kind, points, x) {
    const track = TRACKS[kind];
    const isState = track.shape === 'state';
    const until = scale.position(x + (isState ? 0 : REACH));
    const index = partitionPoint(points, ({at}) => at <= until) - 1;
    const point = points[index];
    if (!point || (!isState && endOf(track, point) < scale.position(x - REACH)))
        return undefined;

    const label = track.label(point.value, point.count);
    if (track.shape === 'delay')
        return {title: label, facts: [trace.describePosition(point.at)]};
    const facts = [trace.describePosition(point.tick)];
    const next = points[index + 1];
    if (isState && next && trace.summary.isTimed)
        facts.push([trace.timeLabel, trace.formatLength(next.tick - point.tick)]);
    const others = isState ? plural(point.count, 'change') : formatExact(point.count);
    return {title: track.name ? `${track.name}: ${label}` : label, facts,
            notes: point.count > 1 ? [`The last of ${others} that fall together here.`] : []};
}
