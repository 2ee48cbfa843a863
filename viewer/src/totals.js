// Fills the flame graph and the table with what a trace, or a period of it, cost.

import {element} from './dom.js';
import {FlameGraph} from './flame.js';
import {formatExact, formatShare, formatTime, plural} from './format.js';
import {FunctionTable, NAME_COLUMNS, shareOf} from './table.js';

/** @import {Accounts} from './accounts.js' */
/** @import {Description} from './dom.js' */
/** @import {Node} from './flame.js' */
/** @import {Store} from './store.js' */
/** @import {Column} from './table.js' */
/** @import {Trace} from './trace.js' */
/** @import {Account, FlameRow, TracedFunction} from './types' */

/** @type {(trace: Trace, account: Account, name: string, row: FlameRow) => Description} */
function describeStack(trace, account, name, [, fn, calls, instructions, time]) {
    const {busyTime, flameThreshold, flameShortfall} = account;
    const share = formatShare(instructions, account.instructions);
    /** @type {[string, string][]} */
    const facts = [['Instructions', `${formatExact(instructions)} (${share})`]];
    const notes = [];
    if (busyTime)
        facts.push([trace.timeLabel, `${formatTime(time)} (${formatShare(time, busyTime)})`]);
    if (instructions < 1000 * flameThreshold)
        notes.push(`Callees of under ${plural(flameThreshold, 'instruction')} are left out.`);
    if (typeof fn === 'string')
        return {title: name, facts, notes};

    if (!trace.isInlined(fn))
        facts.push(['Calls', formatExact(calls)]);
    facts.push(['Binary', trace.functionAt(fn).binary]);
    if (flameShortfall) {
        notes.push('There were too many stacks to keep, so this one may lack some calls, of ' +
                   `up to about ${plural(flameShortfall, 'instruction')} in all.`);
    }
    return {title: name, facts, notes};
}

/** @type {(trace: Trace, account: Account, weighsTime: boolean) => Node[]} */
function buildNodes(trace, account, weighsTime) {
    const lanes = new Map(trace.summary.lanes.map(({name}, lane) => [name, lane]));
    /** @type {FlameRow} */
    const all = [-1, 'all threads', 0, account.instructions, account.busyTime];
    /** @type {Node[]} */
    const path = [];
    return [all, ...account.flame].map((row) => {
        const [depth, subject, , instructions, time] = row;
        const named = typeof subject === 'string'
            ? {name: subject, fn: -1, key: lanes.get(subject) ?? -1, tint: 'tint-unknown'}
            : {name: trace.functionAt(subject).name, fn: subject, key: subject};
        const node = {...named, depth: depth + 1, weight: weighsTime ? time : instructions,
                      describe: () => describeStack(trace, account, named.name, row),
                      parent: path[depth], children: []};
        node.parent?.children.push(node);
        return path[depth + 1] = node;
    });
}

/** @type {(trace: Trace, accounts: Accounts) => Column<TracedFunction>[]} */
function columnsOf({summary: {busyTime, isModelled}}, accounts) {
    /**
     * @param {Exclude<keyof TracedFunction, 'name' | 'binary'>} key
     * @param {string} heading
     * @param {(value: number) => (string | HTMLElement)[]} contents
     * @returns {Column<TracedFunction>}
     */
    const column = (key, heading, contents) => ({
        key, heading, isNumber: true, value: (row) => row[key] ?? -1,
        cell: ({[key]: value}) => element('td', 'number', ...value === null ? [] : contents(value)),
    });
    /** @param {number} count */
    const withShare = (count) =>
        [formatExact(count), shareOf(count, accounts.current.instructions)];
    /** @param {number} time */
    const asTime = (time) => [formatTime(time)];
    const time = isModelled ? 'time (modelled)' : 'time';
    return [
        ...NAME_COLUMNS,
        column('calls', 'Calls', (calls) => [formatExact(calls)]),
        column('selfInstructions', 'Self instructions', withShare),
        column('totalInstructions', 'Total instructions', withShare),
        ...busyTime ? [column('selfTime', `Self ${time}`, asTime),
                       column('totalTime', `Total ${time}`, asTime)] : [],
    ];
}

/** @type {(trace: Trace, accounts: Accounts, store: Store) => FunctionTable<TracedFunction>} */
export function showTotals(trace, accounts, store) {
    const table = new FunctionTable(columnsOf(trace, accounts), trace.matcher, store);
    const flame = new FlameGraph(trace.matcher, store);
    const nodes = () => buildNodes(trace, accounts.current,
                                   store.view.weight === 'time' && accounts.current.busyTime > 0);
    store.watch(['weight'], () => flame.show(nodes()));
    table.show(accounts.current.functions);
    accounts.addEventListener('change', () => {
        flame.show(nodes(), true);
        table.show(accounts.current.functions, accounts.isNarrowed ? ' in this view' : '');
    });
    return table;
}
