// The source pane: the selected function's lines and instructions, with how often each ran.

import {keyOf} from './detail.js';
import {bindChoice, dispatchKey, element, find, showTooltip} from './dom.js';
import {formatCount, formatExact, formatShare, formatTime, plural} from './format.js';
import {ListingRows} from './listing.js';
import {Rows} from './rows.js';
import {messageOf} from './status.js';

/** @import {Description} from './dom.js' */
/** @import {Calls, CodeRow, Cost, Instruction, Line, SourceRow} from './listing.js' */
/** @import {Source} from './source.js' */
/** @import {Timeline} from './timeline.js' */

/**
 * One way of a branch, and the line that it leads to.
 * @type {(name: string, count: number, from: Instruction, to?: Instruction) => string}
 */
function describeWay(name, count, from, to) {
    const isKnown = count && to?.line && to.line.file === from.line?.file;
    return `${name} ${formatExact(count)}×${isKnown ? ` → line ${to.line?.number}` : ''}`;
}

/** @param {Instruction} branch */
function describeWays(branch) {
    const {count, taken = 0, target, next} = branch;
    return [describeWay('taken', taken, branch, target),
            describeWay('not taken', count - taken, branch, next)];
}

/** @param {Instruction} instruction */
function summariseWays({count, taken}) {
    if (taken === undefined || !count)
        return '';
    if (taken === count)
        return 'always taken';
    return taken ? `taken ${formatExact(taken)}×` : 'never taken';
}

/** @param {Calls} calls */
const summariseCalls = ({count, time}) =>
    element('span', 'link', `+${time ? formatTime(time) : formatCount(count)}`);

/**
 * The instruction that a row stands for. For a line, that is the first which ran.
 * @param {SourceRow | CodeRow | undefined} row
 */
function instructionOf(row) {
    if (!row || 'heading' in row)
        return undefined;
    const all = 'address' in row ? [row] : row.branch ? [row.branch] : row.line.instructions;
    return all.find(({count}) => count) ?? all.at(0);
}

/** @param {ListingRows} listing */
function describeLack({source}) {
    if (source.length === 0)
        return ' For lines, its binary needs debug information.';
    return source.some(({line}) => line?.text) ? '' : ' Its source is missing or has changed.';
}

/** @param {SourceRow | CodeRow} row */
const isUnderLine = (row) => !('address' in row) && ('branch' in row || 'calls' in row);

export class SourcePane {
    /** @type {ListingRows | undefined} */
    #listing;
    /** @type {Instruction | undefined} */
    #selected;
    /** @type {number[]} the key of the call that the listing counts, or empty */
    #during = [];
    /** What the listing, or the request that is under way, is of. */
    #subject = '';
    #asking = new AbortController();

    /**
     * @param {Timeline} timeline
     * @param {Source} source
     */
    constructor(timeline, source) {
        const {trace, store} = timeline;
        this.timeline = timeline;
        this.trace = trace;
        this.store = store;
        this.source = source;
        this.lines = new Rows(find('lines', HTMLElement));
        this.code = new Rows(find('code', HTMLElement));
        this.showCounted = bindChoice('counted', (counted) => store.set({counted}));
        find('source', HTMLElement).classList.toggle('untimed', !trace.summary.busyTime);

        store.watch(['tab', 'fn', 'counted', 'call', 'during'], () => this.#follow());
        timeline.addEventListener('select', () => this.#follow());
        store.watch(['address'], () => this.#showSelected());
        find('source', HTMLElement).addEventListener('keydown', (event) => {
            const list = event.target === this.code.frame || !this.#listing?.source.length
                ? this.code : this.lines;
            dispatchKey(event, {
                ArrowUp: () => this.#move(list, -1),
                ArrowDown: () => this.#move(list, 1),
                Enter: () => this.#enter(list === this.code ? this.#selected?.calls
                                                            : this.#selected?.line?.calls.at(0)),
            });
        });
        this.#bindList(this.lines);
        this.#bindList(this.code);
    }

    #follow() {
        const {tab, fn, counted, call, during} = this.store.view;
        const named = this.timeline.selected?.fn === fn ? call : during;
        const hasCall = this.source.decodes && named.length > 0;
        const isOfCall = hasCall && counted === 'call';
        find('counted', HTMLElement).hidden = tab !== 'source' || !hasCall;
        this.showCounted(counted);

        // A call keeps its place in the view, although each answer describes it anew.
        const subject = tab === 'source' ? String([fn, isOfCall && named]) : '';
        if (subject === this.#subject)
            return;
        this.#subject = subject;
        this.#asking.abort();
        const {signal} = this.#asking = new AbortController();
        this.#showNote(fn < 0 ? 'Select a call or a function to see its source.' : 'Counting…');
        if (subject && fn >= 0) {
            this.#load(fn, isOfCall, signal)
                .catch((error) => signal.aborted || this.#showNote(messageOf(error)));
        }
    }

    /** @type {(fn: number, isOfCall: boolean, signal: AbortSignal) => Promise<void>} */
    async #load(fn, isOfCall, signal) {
        const {during} = this.store.view;
        const isSelected = isOfCall && this.timeline.selected?.fn === fn;
        const key = isSelected ? keyOf(await this.timeline.selectedHost()) : isOfCall ? during : [];
        const listing = await this.source.listing(fn, key, signal);
        signal.throwIfAborted();
        this.#during = key;
        if (!listing) {
            this.#showNote('This page does not have its source. `ptscope view -o FILE --source` ' +
                           'saves that of the costliest functions.');
        } else if (listing.hosts.every(({instructions}) => instructions.length === 0)) {
            this.#showNote(key.length ? 'None of its code ran during that call.'
                                      : 'Its code is not known.');
        } else {
            this.#show(new ListingRows(listing, this.trace.isInlined(fn)));
        }
    }

    /** @param {string} note which takes the place of the listing, unless it is empty */
    #showNote(note) {
        this.#listing = this.#selected = undefined;
        find('source-note', HTMLElement).textContent = note;
        find('source-note', HTMLElement).hidden = !note;
        find('listing', HTMLElement).hidden = Boolean(note);
        find('source-totals', HTMLElement).textContent = '';
    }

    /** @param {ListingRows} listing */
    #show(listing) {
        this.#showNote('');
        this.#listing = listing;
        const [outer] = this.#during;
        find('source-totals', HTMLElement).textContent = [
            plural(listing.count, 'instruction'),
            listing.time ? ` and ${formatTime(listing.time)} on a CPU` : '',
            ' in its own code, ',
            outer === undefined ? 'in the whole trace.'
                                : `during one call of ${this.trace.functionAt(outer).name}.`,
            describeLack(listing),
        ].join('');
        find('lines-part', HTMLElement).hidden = listing.source.length === 0;
        this.lines.frame.scrollTop = this.code.frame.scrollTop = 0;
        this.lines.show(listing.source.length, (index) => this.#sourceRow(listing, index));
        this.code.show(listing.code.length, (index) => this.#codeRow(listing, index));
        this.#showSelected();
    }

    #showSelected() {
        const listing = this.#listing;
        if (!listing)
            return;
        const {address} = this.store.view;
        const selected = this.#selected =
            listing.instructions.find((it) => it.address === address) ?? listing.hottest;
        this.lines.reveal(listing.source.findIndex(({line}) => line && line === selected.line));
        this.code.reveal(listing.code.indexOf(selected));
    }

    /**
     * @param {ListingRows} listing
     * @param {Cost} cost
     * @param {number} [runs]
     */
    #numbers(listing, cost, runs) {
        const cell = element('span', 'time', cost.time ? formatTime(cost.time) : '');
        const first = element('span', 'runs', runs === undefined ? '' : formatCount(runs));
        (listing.isTimed ? cell : first).style.setProperty(
            '--share', formatShare(listing.weightOf(cost), listing.weight));
        return [first, cell];
    }

    /** @param {Calls} calls */
    #callee({fn, count, hasOthers}) {
        return element('span', 'callee', `↳ ${plural(count, 'instruction')} in `,
                       element('span', 'link', this.trace.functionAt(fn).name),
                       hasOthers ? ' and others' : '');
    }

    /**
     * Goes to the source of a callee, which is counted during the same call as its caller was.
     * @param {Calls | undefined} calls
     */
    #enter(calls) {
        showTooltip(undefined);
        if (calls)
            this.store.jump({fn: calls.fn, call: [], during: this.#during});
    }

    /** @type {(listing: ListingRows, index: number) => HTMLElement} */
    #sourceRow(listing, index) {
        const row = listing.source[index];
        if (!row.line)
            return element('div', 'heading', row.heading);
        const {line, branch, calls} = row;
        if (calls) {
            return element('div', '', ...this.#numbers(listing, calls), element('span', 'place'),
                           this.#callee(calls));
        }
        if (branch) {
            return element('div', branch === this.#selected ? 'related' : '',
                           ...this.#numbers(listing, {count: 0, time: 0}), element('span', 'place'),
                           element('span', 'ways', `↳ ${describeWays(branch).join(', ')}`));
        }
        const hasCode = line.instructions.length > 0;
        const made = element(
            'div', hasCode && !line.count ? 'unrun' : '',
            ...this.#numbers(listing, line, hasCode ? line.runs : undefined),
            element('span', 'place', String(line.number)), element('code', '', line.text ?? ''));
        made.classList.toggle('selected', line === this.#selected?.line);
        return made;
    }

    /** @type {(listing: ListingRows, index: number) => HTMLElement} */
    #codeRow(listing, index) {
        const row = listing.code[index];
        if ('heading' in row)
            return element('div', 'heading', row.heading);
        const {address, text, count, origin, line, calls} = row;
        const before = listing.code[index - 1];
        const isNewOrigin = origin && !(before && 'origin' in before && before.origin === origin);
        const made = element(
            'div', count ? '' : 'unrun', ...this.#numbers(listing, row, count),
            element('span', 'place', address.slice(2)), element('code', '', text),
            element('span', 'taken', calls ? summariseCalls(calls) : summariseWays(row)),
            element('span', 'origin', isNewOrigin ? origin : ''));
        made.classList.toggle('related', Boolean(line) && line === this.#selected?.line);
        made.classList.toggle('selected', row === this.#selected);
        return made;
    }

    /** @type {(time: number) => [string, string][]} */
    #timeFacts(time) {
        const share = formatShare(time, this.#listing?.weight ?? 0);
        return this.#listing?.isTimed ? [[this.trace.timeLabel, `${formatTime(time)} (${share})`]]
                                      : [];
    }

    /** @type {(calls: Calls) => Description} */
    #describeCalls({fn, count, time}) {
        return {title: this.trace.functionAt(fn).name,
                facts: [['Instructions', formatExact(count)], ...this.#timeFacts(time)],
                notes: ['This is all that ran in these calls. Click the name for its source.']};
    }

    /**
     * @param {SourceRow | CodeRow | undefined} row
     * @returns {Description | undefined}
     */
    #describe(row) {
        if (!row || 'heading' in row)
            return undefined;
        if (!('address' in row) && row.calls)
            return this.#describeCalls(row.calls);
        const instruction = 'address' in row ? row : row.branch;
        const {count, time} = instruction ?? /** @type {Line} */ (row.line);
        /** @type {[string, string][]} */
        const facts = instruction ? [['Runs', formatExact(count)]] : [
            ['Runs', formatExact(row.line?.runs ?? 0)], ['Instructions', formatExact(count)]];
        facts.push(...this.#timeFacts(time));
        if (instruction?.taken !== undefined)
            facts.push(['Branch', describeWays(instruction).join(', ')]);
        if (instruction?.calls)
            facts.push(['Callee', this.trace.functionAt(instruction.calls.fn).name]);
        if (instruction?.origin)
            facts.push(['Inlined from', instruction.origin]);
        if (instruction)
            return {title: instruction.text, facts};
        return row.line?.instructions[0] && {title: `Line ${row.line.number}`, facts};
    }

    /** @type {(list: Rows) => (SourceRow | CodeRow)[]} */
    #rowsOf(list) {
        return (list === this.lines ? this.#listing?.source : this.#listing?.code) ?? [];
    }

    /** @param {SourceRow | CodeRow | undefined} row */
    #select(row) {
        const instruction = instructionOf(row);
        if (instruction)
            this.store.set({address: instruction.address});
    }

    /**
     * Selects the next line or instruction, and shows its numbers as the pointer would.
     * @type {(list: Rows, step: number) => void}
     */
    #move(list, step) {
        const rows = this.#rowsOf(list).filter(
            (row) => instructionOf(row) && !isUnderLine(row));
        const current = rows.findIndex((row) => list === this.lines
            ? instructionOf(row)?.line === this.#selected?.line : row === this.#selected);
        this.#select(rows[current + step]);
        const {right, top} = list.frame.getBoundingClientRect();
        showTooltip(this.#describe(rows[current + step]), {clientX: right, clientY: top});
    }

    /** @param {Rows} list */
    #bindList(list) {
        const {frame} = list;
        /** @param {MouseEvent} event */
        const rowAt = (event) => this.#rowsOf(list)[list.indexAt(event)];
        frame.addEventListener('click', (event) => {
            const row = rowAt(event);
            if (event.target instanceof Element && event.target.matches('.link') && 'calls' in row)
                this.#enter(row.calls);
            else
                this.#select(row);
        });
        frame.addEventListener('pointermove',
                               (event) => showTooltip(this.#describe(rowAt(event)), event));
        frame.addEventListener('pointerleave', () => showTooltip(undefined));
    }
}
