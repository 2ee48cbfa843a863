// Between positions on the axis and pixels, and the ruler that shows it.

import {clamp} from './order.js';

/** @import {Surface} from './surface.js' */
/** @import {Trace} from './trace.js' */

export const OVERVIEW_HEIGHT = 12;

const NARROWEST_VIEW = 4;
const TICK_SPACING = 110;

export class Scale {
    /**
     * The nearest range that lies inside the trace. One that is empty stands for the whole.
     * @param {{from: number, to: number}} range
     * @param {number} length of the trace
     * @param {number} pixels
     */
    constructor({from, to}, length, pixels) {
        this.length = Math.max(length, NARROWEST_VIEW);
        this.span = to > from ? clamp(to - from, NARROWEST_VIEW, this.length) : this.length;
        this.from = clamp(from, 0, this.length - this.span);
        this.to = this.from + this.span;
        this.pixels = Math.max(pixels, 1);
        this.pixel = this.span / this.pixels;
    }

    /**
     * A whole pixel, and never far off the canvas.
     * @param {number} position
     */
    x(position) {
        return clamp(Math.floor((position - this.from) / this.pixel), -2, this.pixels + 2);
    }

    /** @param {number} x */
    position(x) {
        return this.from + x * this.pixel;
    }

    /**
     * The range after a zoom in which `x` stays where it is.
     * @param {number} factor above 1 to zoom out
     * @param {number} x
     */
    zoomed(factor, x) {
        const span = clamp(this.span * factor, NARROWEST_VIEW, this.length);
        const from = this.position(x) - span * x / this.pixels;
        return {from, to: from + span};
    }

    /** @param {number} pixels */
    panned(pixels) {
        return {from: this.position(pixels), to: this.position(pixels + this.pixels)};
    }

    /** Round positions, from the last one before the view. */
    ticks() {
        const least = Math.max(this.pixel * TICK_SPACING, 1);
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
        const first = Math.floor(this.from / step) * step;
        const length = Math.floor((this.to - first) / step) + 1;
        return {step, positions: Array.from({length}, (_, index) => first + index * step)};
    }
}

/**
 * On top, where the view lies in the whole trace. Below, the ticks; far into the trace they count
 * from the first one, since all their leading digits would be the same.
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Trace} trace
 */
export function paintRuler(surface, scale, trace) {
    const {width, height} = surface;
    const thumb = Math.max(width * scale.span / scale.length, 4);
    surface.fill('line', 0, 4, width, 4);
    surface.fill('accent', Math.min(width * scale.from / scale.length, width - thumb), 3, thumb, 6);

    const {step, positions} = scale.ticks();
    const base = positions[0] > 1000 * step ? positions[0] : 0;
    const middle = (OVERVIEW_HEIGHT + height) / 2;
    const taken = base ? 12 + surface.write('text', trace.formatLength(base, step), 6, middle) : 0;
    for (const position of positions) {
        const x = scale.x(position);
        if (x < taken)
            continue;
        const label = `${base ? '+' : ''}${trace.formatLength(position - base, step)}`;
        surface.fill('faint', x, OVERVIEW_HEIGHT + 4, 1, height);
        if (x + 5 + surface.context.measureText(label).width < width)
            surface.write('muted', label, x + 5, middle);
    }
}
