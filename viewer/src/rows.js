// A list of rows that are equally high. Only those in sight are in the document.

import {element} from './dom.js';
import {clamp} from './order.js';
import {ROW_HEIGHT} from './surface.js';

const SPARE_ROWS = 20; // to each side, so that a scroll has something to show at once

export class Rows {
    #body = element('div', '');
    #count = 0;
    /** @type {(index: number) => HTMLElement} */
    #make = () => element('div', '');

    /** @param {HTMLElement} frame which scrolls */
    constructor(frame) {
        this.frame = frame;
        frame.replaceChildren(this.#body);
        frame.addEventListener('scroll', () => this.refresh());
        new ResizeObserver(() => this.refresh()).observe(frame);
    }

    /**
     * @param {number} count
     * @param {(index: number) => HTMLElement} make
     */
    show(count, make) {
        this.#count = count;
        this.#make = make;
        this.#body.style.height = `${count * ROW_HEIGHT}px`;
        this.refresh();
    }

    refresh() {
        const {scrollTop, clientHeight} = this.frame;
        const first = clamp(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0, this.#count);
        const end = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS,
                             this.#count);
        this.#body.style.paddingTop = `${first * ROW_HEIGHT}px`;
        this.#body.replaceChildren(
            ...Array.from({length: end - first}, (_, index) => this.#make(first + index)));
    }

    /** @param {MouseEvent} event */
    indexAt({clientY}) {
        return Math.floor((clientY - this.#body.getBoundingClientRect().top) / ROW_HEIGHT);
    }

    /**
     * Scrolls to a row unless that and the next are in sight.
     * @param {number} index which may be -1
     */
    reveal(index) {
        const {frame} = this;
        const y = index * ROW_HEIGHT - frame.scrollTop;
        const above = Math.floor(frame.clientHeight / 3 / ROW_HEIGHT) * ROW_HEIGHT;
        if (index >= 0 && (y < 0 || y + 2 * ROW_HEIGHT > frame.clientHeight))
            frame.scrollTop = index * ROW_HEIGHT - above;
        this.refresh();
    }
}
