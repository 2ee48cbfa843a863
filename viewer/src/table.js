// The table of functions: sorted by any column, and narrowed by the search.

import {dispatchKey, element, find} from './dom.js';
import {formatExact, formatShare, formatTime, plural} from './format.js';

/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */
/** @import {TracedFunction} from './types' */

/**
 * A column with a `whole` also shows each value's share of it.
 * @typedef {{key: keyof TracedFunction, heading: string, format?: (value: number) => string,
 *            whole?: number}} Column
 */

const PAGE_ROWS = 100; // more are added as the user scrolls

/**
 * @param {Trace} trace
 * @returns {Column[]}
 */
function columnsOf({summary: {instructions, isModelled}, busyTime}) {
    const time = isModelled ? 'time (modelled)' : 'time';
    /** @type {Column[]} */
    const times = [{key: 'selfTime', heading: `Self ${time}`, format: formatTime},
                   {key: 'totalTime', heading: `Total ${time}`, format: formatTime}];
    return [
        {key: 'name', heading: 'Function'},
        {key: 'binary', heading: 'Binary'},
        {key: 'calls', heading: 'Calls', format: formatExact},
        {key: 'selfInstructions', heading: 'Self instructions', format: formatExact,
         whole: instructions},
        {key: 'totalInstructions', heading: 'Total instructions', format: formatExact,
         whole: instructions},
        ...(busyTime ? times : []),
    ];
}

/** @type {(column: Column, value: string | number) => HTMLElement} */
function cellOf({key, format, whole}, value) {
    if (typeof value === 'string' || !format)
        return Object.assign(element('td', key, String(value)), {title: value});
    const cell = element('td', 'number', format(value));
    if (whole) {
        const share = element('span', 'share', formatShare(value, whole));
        share.style.setProperty('--share', formatShare(value, whole));
        cell.append(share);
    }
    return cell;
}

/** Fires "open" when the user asks to see a call of the selected function. */
export class FunctionTable extends EventTarget {
    /** @type {number[]} the functions that the search leaves, in order */
    listed = [];

    /**
     * @param {Trace} trace
     * @param {Store} store
     */
    constructor(trace, store) {
        super();
        this.trace = trace;
        this.store = store;
        this.columns = columnsOf(trace);
        this.frame = find('functions', HTMLElement);
        this.body = find('function-rows', HTMLTableSectionElement);
        this.headings = this.columns.map((column) => this.#headingOf(column));
        find('function-headings', HTMLElement).replaceChildren(...this.headings);

        store.watch(['search', 'sort', 'reversed'], () => this.#list());
        store.watch(['fn'], () => this.#markSelected());
        this.frame.addEventListener('scroll', () => {
            const {scrollTop, scrollHeight, clientHeight} = this.frame;
            if (scrollTop + 2 * clientHeight > scrollHeight)
                this.#addRows();
        });
        this.frame.addEventListener('keydown', (event) => {
            if (event.target === this.frame)
                this.takeKey(event);
        });
    }

    /** @param {KeyboardEvent} event */
    takeKey(event) {
        dispatchKey(event, {
            ArrowUp: () => this.#step(-1),
            ArrowDown: () => this.#step(1),
            Enter: () => {
                this.#step(0);
                if (this.listed.length)
                    this.dispatchEvent(new Event('open'));
            },
        });
    }

    /** @param {Column} column */
    #headingOf({key, heading, format}) {
        const button = element('button', '', heading);
        button.addEventListener('click', () => {
            const {sort, reversed} = this.store.view;
            this.store.set({sort: key, reversed: Number(sort === key && !reversed)});
        });
        return element('th', format ? 'number' : key, button);
    }

    #list() {
        const {search, sort, reversed} = this.store.view;
        const {functions} = this.trace.summary;
        const column = this.columns.find(({key}) => key === sort) ?? this.columns[0];
        const ascends = !column.format === !reversed; // names start at A, numbers at the largest
        this.listed = [...functions.keys()].filter((fn) => this.trace.matches(search, fn));
        this.listed.sort((a, b) => {
            const [first, second] = [functions[a][column.key], functions[b][column.key]];
            return (Number(first > second) - Number(first < second)) * (ascends ? 1 : -1);
        });

        for (const [index, heading] of this.headings.entries()) {
            const order = ascends ? 'ascending' : 'descending';
            heading.setAttribute('aria-sort', this.columns[index] === column ? order : 'none');
        }
        find('matches', HTMLElement).textContent =
            search ? plural(this.listed.length, 'function') : '';
        const empty = find('no-functions', HTMLElement);
        empty.hidden = this.listed.length > 0;
        empty.textContent = search ? `No function matches “${search}”.` : 'No function was traced.';
        this.body.replaceChildren();
        this.frame.scrollTop = 0;
        this.#addRows();
    }

    #addRows() {
        const {length} = this.body.rows;
        for (const fn of this.listed.slice(length, length + PAGE_ROWS)) {
            const values = this.trace.functionAt(fn);
            const row = element('tr', '', ...this.columns.map((it) => cellOf(it, values[it.key])));
            row.addEventListener('click', () => this.store.set({fn, call: []}));
            row.addEventListener('dblclick', () => this.dispatchEvent(new Event('open')));
            this.body.append(row);
        }
        this.#markSelected();
    }

    #markSelected() {
        for (const [index, row] of [...this.body.rows].entries())
            row.setAttribute('aria-selected', String(this.listed[index] === this.store.view.fn));
    }

    /**
     * If the selected function is not listed, goes to the one with the very name that was searched
     * for, or else to the first.
     * @param {number} rows
     */
    #step(rows) {
        const {fn: selected, search} = this.store.view;
        const current = this.listed.indexOf(selected);
        const named = this.listed.findIndex((fn) => this.trace.functionAt(fn).name === search);
        const index = current < 0 ? Math.max(named, 0) : current + rows;
        if (this.listed[index] === undefined)
            return;
        while (index >= this.body.rows.length)
            this.#addRows();
        this.store.set({fn: this.listed[index], call: []});
        this.body.rows[index].scrollIntoView({block: 'nearest'});
    }
}
