// A canvas that fills an element, and the drawing that the timeline and the flame graph share.

import {formsOf, withoutMark} from './names.js';

export const ROW_HEIGHT = 18;

const FONT = '12px system-ui, sans-serif';
const TINTS = 10; // --tint-0 and so on, in page.css
const LABEL_PADDING = 4;
const NARROWEST_LABELLED = 24;
const INLINED_OPACITY = 0.5;

/** @param {string} name */
function tintOf(name) {
    if (name.startsWith('['))
        return 'tint-unknown';
    let hash = 0;
    for (let i = 0; i < name.length; i++)
        hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1) >>> 7;
    return `tint-${hash % TINTS}`;
}

export class Surface {
    width = 0;
    height = 0;
    /** @type {Map<string, string>} */
    #colours = new Map();
    /** @type {Map<string, string>} */
    #tints = new Map();
    #isStale = false;

    /**
     * @param {HTMLElement} frame holds the canvas, and may scroll beneath it
     * @param {() => void} paint
     * @param {number} gutter the width of a margin on the left, where x is negative
     */
    constructor(frame, paint, gutter = 0) {
        const canvas = frame.querySelector('canvas');
        const context = canvas?.getContext('2d');
        if (!canvas || !context)
            throw new Error('This browser cannot draw on a canvas.');
        this.frame = frame;
        this.canvas = canvas;
        this.context = context;
        this.paint = paint;
        this.gutter = gutter;
        this.width = frame.clientWidth - gutter;
        this.height = frame.clientHeight;

        frame.addEventListener('scroll', () => this.invalidate());
        new ResizeObserver(() => this.invalidate()).observe(frame);
        addEventListener('themechange', () => {
            this.#colours.clear();
            this.invalidate();
        });
    }

    /** Paints it again before the next frame. */
    invalidate() {
        if (!this.#isStale)
            requestAnimationFrame(() => this.#repaint());
        this.#isStale = true;
    }

    #repaint() {
        const {canvas, context, frame} = this;
        this.#isStale = false;
        if (!frame.clientWidth)
            return;
        this.width = frame.clientWidth - this.gutter;
        this.height = frame.clientHeight;
        canvas.width = Math.round(frame.clientWidth * devicePixelRatio);
        canvas.height = Math.round(this.height * devicePixelRatio);
        canvas.style.width = `${frame.clientWidth}px`;
        canvas.style.height = `${this.height}px`;
        context.scale(devicePixelRatio, devicePixelRatio);
        context.translate(this.gutter, 0);
        context.font = FONT;
        context.textBaseline = 'middle';
        this.paint();
    }

    /** @param {number} height of all that can be scrolled to */
    setExtent(height) {
        this.frame.style.setProperty('--extent', `${height}px`);
    }

    /** @param {MouseEvent} event */
    locate({clientX, clientY}) {
        const {left, top} = this.canvas.getBoundingClientRect();
        return {x: clientX - left - this.gutter, y: clientY - top};
    }

    /** @param {string} name of a custom property in page.css */
    colour(name) {
        let colour = this.#colours.get(name);
        if (colour === undefined) {
            colour = getComputedStyle(this.frame).getPropertyValue(`--${name}`);
            this.#colours.set(name, colour);
        }
        return colour;
    }

    /**
     * A name has the same colour wherever it appears.
     * @param {string} name
     */
    tint(name) {
        let tint = this.#tints.get(name);
        if (tint === undefined)
            this.#tints.set(name, tint = tintOf(withoutMark(name)));
        return tint;
    }

    /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
    fill(colour, x, y, width, height) {
        this.context.fillStyle = this.colour(colour);
        this.context.fillRect(x, y, width, height);
    }

    /**
     * Cuts the text short if it is wider than `room`, and returns its width.
     * @type {(colour: string, text: string, x: number, y: number, room?: number) => number}
     */
    write(colour, text, x, y, room = Infinity) {
        const {context} = this;
        let shown = text;
        let {width} = context.measureText(shown);
        for (let length = text.length; width > room; {width} = context.measureText(shown)) {
            length = Math.min(length - 1, Math.floor(length * room / width));
            if (length < 2)
                return 0;
            shown = `${text.slice(0, length)}…`;
        }
        context.fillStyle = this.colour(colour);
        context.fillText(shown, x, y);
        return width;
    }

    /**
     * One row high, and labelled if there is room. That of an inlined function is paler.
     * @type {(colour: string, label: string, left: number, right: number, y: number) => void}
     */
    bar(colour, label, left, right, y) {
        const width = right - left;
        this.context.globalAlpha = label === withoutMark(label) ? 1 : INLINED_OPACITY;
        this.fill(colour, left, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
        this.context.globalAlpha = 1;
        if (width < NARROWEST_LABELLED)
            return;
        const room = width - 2 * LABEL_PADDING;
        const forms = formsOf(label);
        const form = forms.find((text) => this.context.measureText(text).width <= room);
        this.write(colour === 'dimmed' ? 'muted' : 'on-tint', form ?? forms[forms.length - 1],
                   left + LABEL_PADDING, y + ROW_HEIGHT / 2, room);
    }

    /** @type {(left: number, right: number, y: number) => void} */
    outline(left, right, y) {
        this.context.strokeStyle = this.colour('text');
        this.context.lineWidth = 2;
        this.context.strokeRect(left, y, Math.max(right - left - 1, 1), ROW_HEIGHT - 1);
    }
}
