// What the mouse, a finger and the keyboard do to the timeline.

import {dispatchKey, showTooltip} from './dom.js';
import {OVERVIEW_HEIGHT} from './scale.js';
import {showProblem} from './status.js';
import {ROW_HEIGHT} from './surface.js';

/** @import {Timeline} from './timeline.js' */

const CLICK_SLACK = 4; // pixels that a click may move
const WHEEL_ZOOM = 0.0025; // for each pixel of the wheel
const KEY_ZOOM = 1.5;
const KEY_PAN = 0.15; // of the view
const ARROW_USERS = '#flame, #functions, #histogram, #source, #compare';

/**
 * Follows a pointer from where it went down until it is let go.
 * @param {HTMLElement} target
 * @param {PointerEvent} start
 * @param {(event: PointerEvent) => void} move
 * @param {(hasMoved: boolean) => void} [finish]
 */
export function followDrag(target, start, move, finish) {
    const following = new AbortController();
    const {signal} = following;
    let hasMoved = false;
    target.setPointerCapture(start.pointerId);
    target.addEventListener('pointermove', (event) => {
        hasMoved ||= Math.hypot(event.x - start.x, event.y - start.y) > CLICK_SLACK;
        if (hasMoved)
            move(event);
    }, {signal});
    for (const type of ['pointerup', 'pointercancel']) {
        target.addEventListener(type, () => {
            following.abort();
            finish?.(hasMoved);
        }, {signal});
    }
}

/** @type {(timeline: Timeline, target: HTMLElement, start: PointerEvent) => void} */
function dragOutRange(timeline, target, start) {
    const {scale, surface} = timeline;
    followDrag(target, start, (event) => {
        const ends = [start, event].map((end) => scale.position(surface.locate(end).x));
        timeline.marked = {from: Math.min(...ends), to: Math.max(...ends)};
        timeline.invalidate();
    }, () => {
        if (timeline.marked)
            timeline.store.jump(timeline.marked);
        timeline.marked = undefined;
        timeline.invalidate();
    });
}

/** @type {(timeline: Timeline, start: PointerEvent) => void} */
function dragOrClick(timeline, start) {
    const {scale, surface} = timeline;
    const {scrollTop} = surface.frame;
    followDrag(surface.canvas, start, (event) => {
        timeline.show(scale.panned(start.x - event.x));
        surface.frame.scrollTop = scrollTop + start.y - event.y;
    }, (hasMoved) => {
        if (hasMoved)
            return;
        const {header, call} = timeline.hit(surface.locate(start));
        if (header === undefined)
            timeline.select(call);
        else
            timeline.toggle(header);
    });
}

/** @type {(timeline: Timeline, start: PointerEvent) => void} */
function dragOverview(timeline, start) {
    const {scale: {span, length}, ruler} = timeline;
    /** @param {PointerEvent} event */
    const centre = (event) => {
        const middle = length * ruler.locate(event).x / ruler.width;
        timeline.show({from: middle - span / 2, to: middle + span / 2});
    };
    centre(start);
    followDrag(ruler.canvas, start, centre);
}

/** @type {(timeline: Timeline, event: WheelEvent) => void} */
function turnWheel(timeline, event) {
    const {scale, surface} = timeline;
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 2 * ROW_HEIGHT;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    event.preventDefault();
    showTooltip(undefined);
    if (event.shiftKey)
        surface.frame.scrollTop += across + down;
    else if (Math.abs(across) > Math.abs(down))
        timeline.show(scale.panned(across));
    else
        timeline.show(scale.zoomed(Math.exp(down * WHEEL_ZOOM), surface.locate(event).x));
}

/**
 * @param {Timeline} timeline
 * @param {() => number | undefined} pointerX
 */
function bindKeys(timeline, pointerX) {
    const {frame} = timeline.surface;
    /** @param {number} factor about the pointer, else the selected call, else the middle */
    const zoom = (factor) => () => {
        const {scale, selected} = timeline;
        const x = selected ? scale.x((selected.begin + selected.end) / 2) : -1;
        const anchor = pointerX() ?? (x >= 0 && x < scale.pixels ? x + 0.5 : scale.pixels / 2);
        timeline.show(scale.zoomed(factor, anchor));
    };
    /** @param {number} direction */
    const pan = (direction) => () =>
        timeline.show(timeline.scale.panned(direction * KEY_PAN * timeline.scale.pixels));
    const zoomToSelected = () => timeline.selected && timeline.zoomTo(timeline.selected);

    /** @type {(across: number, down: number) => () => void} */
    const move = (across, down) => () => timeline.moveSelection(across, down).catch(showProblem);

    frame.addEventListener('keydown', (event) => dispatchKey(event, {Enter: zoomToSelected}));
    document.addEventListener('keydown', (event) => {
        if (!(event.target instanceof Element) || event.target.closest('input, dialog'))
            return;
        dispatchKey(event, {Escape: () => timeline.store.set({call: [], search: ''})});
        // The arrows are the timeline's wherever the focus is, unless a panel has its own use.
        if (event.key.startsWith('Arrow') && !event.target.closest(ARROW_USERS)) {
            frame.focus();
            dispatchKey(event, {
                'ArrowLeft': pan(-1), 'ArrowRight': pan(1),
                'Shift+ArrowLeft': move(-1, 0), 'Shift+ArrowRight': move(1, 0),
                'Shift+ArrowUp': move(0, -1), 'Shift+ArrowDown': move(0, 1),
            });
        }
        dispatchKey(event, {
            'w': zoom(1 / KEY_ZOOM), '+': zoom(1 / KEY_ZOOM), '=': zoom(1 / KEY_ZOOM),
            's': zoom(KEY_ZOOM), '-': zoom(KEY_ZOOM),
            'a': pan(-1), 'd': pan(1),
            '0': () => timeline.showAll(),
            'f': zoomToSelected,
            'e': () => timeline.toggleCurrent(),
        });
    });
}

/** @param {Timeline} timeline */
export function bindTimelineInput(timeline) {
    const {surface, ruler} = timeline;
    const {canvas} = surface;
    /** @type {number | undefined} */
    let pointerX;

    canvas.addEventListener('pointerdown', (event) => {
        showTooltip(undefined);
        if (event.button === 0 && event.shiftKey)
            dragOutRange(timeline, canvas, event);
        else if (event.button === 0)
            dragOrClick(timeline, event);
    });
    canvas.addEventListener('pointermove', (event) => {
        const point = surface.locate(event);
        const {header, call, description} = event.buttons ? {} : timeline.hit(point);
        pointerX = point.x;
        canvas.style.cursor = call || header !== undefined ? 'pointer' : '';
        showTooltip(description, event);
    });
    canvas.addEventListener('pointerleave', () => {
        pointerX = undefined;
        showTooltip(undefined);
    });
    canvas.addEventListener('dblclick', (event) => {
        const {call} = timeline.hit(surface.locate(event));
        if (call)
            timeline.zoomTo(call);
    });
    ruler.canvas.addEventListener('pointerdown', (event) => {
        if (ruler.locate(event).y < OVERVIEW_HEIGHT)
            dragOverview(timeline, event);
        else
            dragOutRange(timeline, ruler.canvas, event);
    });
    for (const target of [canvas, ruler.canvas])
        target.addEventListener('wheel', (event) => turnWheel(timeline, event), {passive: false});
    bindKeys(timeline, () => pointerX);
}
