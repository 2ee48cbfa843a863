// The table of functions: sorted by any column, and narrowed by the search.

import {dispatchKey, element, find} from './dom.js';
import {formatExact, formatShare, formatTime, plural} from './format.js';
import {withoutArguments} from './names.js';
import {clamp} from './order.js';

/** @import {Accounts} from './accounts.js' */
/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */
/** @import {TracedFunction} from './types' */

/**
 * A column with `hasShare` also shows each value's share of all instructions.
 * @typedef {{key: keyof TracedFunction, heading: string, format?: (value: number) => string,
 *            hasShare?: boolean}} Column
 */

const PAGE_ROWS = 100; // more are added as the user scrolls
const LONGEST_WHOLE_NAME = 60;

/**
 * @param {Trace} trace
 * @returns {Column[]}
 */
function columnsOf({summary: {busyTime, isModelled}}) {
    const time = isModelled ? 'time (modelled)' : 'time';
    /** @type {Column[]} */
    const times = [{key: 'selfTime', heading: `Self ${time}`, format: formatTime},
                   {key: 'totalTime', heading: `Total ${time}`, format: formatTime}];
    return [
        {key: 'name', heading: 'Function'},
        {key: 'binary', heading: 'Binary'},
        {key: 'calls', heading: 'Calls', format: formatExact},
        {key: 'selfInstructions', heading: 'Self instructions', format: formatExact,
         hasShare: true},
        {key: 'totalInstructions', heading: 'Total instructions', format: formatExact,
         hasShare: true},
        ...(busyTime ? times : []),
    ];
}

/** @type {(column: Column, value: string | number, whole: number) => HTMLElement} */
function cellOf({key, format, hasShare}, value, whole) {
    if (typeof value === 'string' || !format) {
        const title = String(value);
        const text = title.length > LONGEST_WHOLE_NAME ? withoutArguments(title) : title;
        return Object.assign(element('td', key, text), {title});
    }
    const cell = element('td', 'number', format(value));
    if (hasShare) {
        const share = element('span', 'share', formatShare(value, whole));
        share.style.setProperty('--share', formatShare(value, whole));
        cell.append(share);
    }
    return cell;
}

/** Fires "open" when the user asks to see a call of the selected function. */
export class FunctionTable extends EventTarget {
    /** @type {TracedFunction[]} the functions that the search leaves, in order */
    listed = [];

    /**
     * @param {Trace} trace
     * @param {Accounts} accounts
     * @param {Store} store
     */
    constructor(trace, accounts, store) {
        super();
        this.trace = trace;
        this.accounts = accounts;
        this.store = store;
        this.columns = columnsOf(trace);
        this.frame = find('functions', HTMLElement);
        this.body = find('function-rows', HTMLTableSectionElement);
        this.headings = this.columns.map((column) => this.#headingOf(column));
        find('function-headings', HTMLElement).replaceChildren(...this.headings);

        accounts.addEventListener('change', () => this.#list());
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
        const {current: {functions}, isNarrowed} = this.accounts;
        const column = this.columns.find(({key}) => key === sort) ?? this.columns[0];
        const ascends = !column.format === !reversed; // names start at A, numbers at the largest
        this.listed = functions.filter(({fn}) => this.trace.matches(search, fn));
        this.listed.sort((a, b) => {
            const [first, second] = [a[column.key], b[column.key]];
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
        empty.textContent = `No function ${search ? `matches “${search}”` : 'ran'}` +
                            `${isNarrowed ? ' in this view' : ''}.`;
        this.body.replaceChildren();
        this.frame.scrollTop = 0;
        this.#addRows();
    }

    #addRows() {
        const {length} = this.body.rows;
        const {instructions} = this.accounts.current;
        for (const values of this.listed.slice(length, length + PAGE_ROWS)) {
            const row = element(
                'tr', '', ...this.columns.map((it) => cellOf(it, values[it.key], instructions)));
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
        const exact = this.listed.findIndex(({name}) => name === typed);
        const words = typed.toLowerCase().split(' ');
        const loose = this.listed.findIndex(({name}) => words.includes(name.toLowerCase()));
        return exact >= 0 ? exact : Math.max(loose, 0);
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
