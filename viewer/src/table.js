// The table of functions: sorted by any column, and narrowed by the search.

import {dispatchKey, element, find} from './dom.js';
import {formatShare, plural} from './format.js';
import {withoutArguments, withoutMark} from './names.js';
import {clamp} from './order.js';

/** @import {Matcher} from './search.js' */
/** @import {Store} from './store.js' */
/** @import {Named} from './types' */

/** @typedef {Named & {fn: number}} Row */
/**
 * `value` is what it is sorted by.
 * @template {Row} R
 * @typedef {{key: string, heading: string, isNumber: boolean, value: (row: R) => string | number,
 *            cell: (row: R) => HTMLElement}} Column
 */

const PAGE_ROWS = 100; // more are added as the user scrolls
const LONGEST_WHOLE_NAME = 60;

/** @type {(key: 'name' | 'binary', heading: string) => Column<Row>} */
const textColumn = (key, heading) => ({
    key, heading, isNumber: false, value: (row) => row[key],
    cell({[key]: title}) {
        const text = title.length > LONGEST_WHOLE_NAME ? withoutArguments(title) : title;
        return Object.assign(element('td', key, text), {title});
    },
});

export const NAME_COLUMNS = [textColumn('name', 'Function'), textColumn('binary', 'Binary')];

/** @type {(part: number, whole: number) => HTMLElement} */
export function shareOf(part, whole) {
    const share = element('span', 'share', formatShare(part, whole));
    share.style.setProperty('--share', formatShare(part, whole));
    return share;
}

/**
 * Fires "open" when the user asks to see a call of the selected function.
 * @template {Row} R
 */
export class FunctionTable extends EventTarget {
    /** @type {R[]} the functions that the search leaves, in order */
    listed = [];
    /** @type {R[]} */
    #rows = [];
    #place = '';

    /**
     * @param {Column<R>[]} columns
     * @param {Matcher} matcher
     * @param {Store} store
     */
    constructor(columns, matcher, store) {
        super();
        this.columns = columns;
        this.matcher = matcher;
        this.store = store;
        this.frame = find('functions', HTMLElement);
        this.body = find('function-rows', HTMLTableSectionElement);
        this.headings = this.columns.map((column) => this.#headingOf(column));
        find('function-headings', HTMLElement).replaceChildren(...this.headings);

        store.watch(['search', 'sort', 'reversed'], () => this.#list());
        store.watch(['fn'], () => this.#showSelected());
        // The table changes its size when its tab is chosen, or the inspector opens below it.
        new ResizeObserver(() => this.#showSelected()).observe(this.frame);
        this.frame.addEventListener('scroll', () => {
            const {scrollTop, scrollHeight, clientHeight} = this.frame;
            if (scrollTop + 2 * clientHeight > scrollHeight)
                this.#addRows();
        });
        this.frame.addEventListener('keydown', (event) => {
            if (event.target !== this.frame)
                return;
            this.takeKey(event);
            dispatchKey(event, {Home: () => this.#step(-Infinity),
                                End: () => this.#step(Infinity)});
        });
    }

    /**
     * @param {R[]} rows in the order that they keep until a column is chosen
     * @param {string} [place] ends the sentence that says that there are none
     */
    show(rows, place = '') {
        this.#rows = rows;
        this.#place = place;
        this.#list();
    }

    /** @param {KeyboardEvent} event */
    takeKey(event) {
        const rowHeight = this.body.rows.item(0)?.offsetHeight || Infinity;
        const page = Math.max(Math.floor(this.frame.clientHeight / rowHeight) - 2, 1);
        dispatchKey(event, {
            PageUp: () => this.#step(-page),
            PageDown: () => this.#step(page),
            ArrowUp: () => this.#step(-1),
            ArrowDown: () => this.#step(1),
            Enter: () => {
                this.#step(0);
                if (this.listed.length)
                    this.dispatchEvent(new Event('open'));
            },
        });
    }

    /** @param {Column<R>} column */
    #headingOf({key, heading, isNumber}) {
        const button = element('button', '', heading);
        button.addEventListener('click', () => {
            const {sort, reversed} = this.store.view;
            this.store.set({sort: key, reversed: Number(sort === key && !reversed)});
        });
        return element('th', isNumber ? 'number' : key, button);
    }

    #list() {
        const {search, sort, reversed} = this.store.view;
        const column = this.columns.find(({key}) => key === sort);
        const ascends = !column?.isNumber === !reversed; // names start at A, numbers at the largest
        this.listed = this.#rows.filter(({fn}) => this.matcher.matches(search, fn));
        if (column) {
            this.listed.sort((a, b) => {
                const [first, second] = [column.value(a), column.value(b)];
                return (Number(first > second) - Number(first < second)) * (ascends ? 1 : -1);
            });
        }

        for (const [index, heading] of this.headings.entries()) {
            const order = ascends ? 'ascending' : 'descending';
            heading.setAttribute('aria-sort', this.columns[index] === column ? order : 'none');
        }
        find('matches', HTMLElement).textContent =
            search ? plural(this.listed.length, 'function') : '';
        const empty = find('no-functions', HTMLElement);
        empty.hidden = this.listed.length > 0;
        empty.textContent = `No function ${search ? `matches “${search}”` : 'ran'}${this.#place}.`;
        this.body.replaceChildren();
        this.frame.scrollTop = 0;
        this.#addRows();
    }

    #addRows() {
        const {length} = this.body.rows;
        for (const values of this.listed.slice(length, length + PAGE_ROWS)) {
            const row = element('tr', '', ...this.columns.map(({cell}) => cell(values)));
            row.addEventListener('click', () => this.store.set({fn: values.fn, call: []}));
            row.addEventListener('dblclick', () => this.dispatchEvent(new Event('open')));
            this.body.append(row);
        }
        this.#markSelected();
    }

    #markSelected() {
        const {fn} = this.store.view;
        for (const [index, row] of [...this.body.rows].entries())
            row.setAttribute('aria-selected', String(this.listed[index].fn === fn));
    }

    #showSelected() {
        const index = this.listed.findIndex(({fn}) => fn === this.store.view.fn);
        while (index >= this.body.rows.length)
            this.#addRows();
        this.#markSelected();
        this.body.rows.item(index)?.scrollIntoView({block: 'nearest', inline: 'start'});
    }

    /** Returns the row of the function whose whole name was searched for, or else the first row. */
    #rowOfSearch() {
        const typed = this.store.view.search.trim();
        const words = typed.toLowerCase().split(' ');
        /** @type {((row: R) => boolean)[]} */
        const tests = [({name}) => name === typed, ({name}) => words.includes(name.toLowerCase()),
                       ({name}) => words.includes(withoutMark(name).toLowerCase())];
        return tests.map((test) => this.listed.findIndex(test)).find((index) => index >= 0) ?? 0;
    }

    /**
     * Moves the selection by some rows, or makes a first one if it is not in the list.
     * @param {number} rows
     */
    #step(rows) {
        const current = this.listed.findIndex(({fn}) => fn === this.store.view.fn);
        const index = current < 0 ? this.#rowOfSearch() : current + rows;
        const values = this.listed.at(clamp(index, 0, this.listed.length - 1));
        if (values)
            this.store.set({fn: values.fn, call: []});
        this.#showSelected();
    }
}
