// The page of `view --diff`: a flame graph and a table of what changed between two recordings.

import {bindChoice, element, find} from './dom.js';
import {FlameGraph} from './flame.js';
import {formatExact, formatTime, plural} from './format.js';
import {Matcher} from './search.js';
import {chip, showHeader} from './status.js';
import {FunctionTable, NAME_COLUMNS} from './table.js';

/** @import {Description} from './dom.js' */
/** @import {Node} from './flame.js' */
/** @import {Store, View} from './store.js' */
/** @import {Column} from './table.js' */
/** @import {DiffFunction, DiffStackRow, DiffSummary, Sides} from './types' */

/** @typedef {DiffFunction & {fn: number}} DiffRow */
/** @typedef {(value: number) => string} Format */

// The least share of a frame that must have changed for each deeper shade.
const SHADES = [0.02, 0.15, 0.5];

/** @type {(format: Format, change: number) => string} */
const formatChange = (format, change) =>
    change ? `${change > 0 ? '+' : '−'}${format(Math.abs(change))}` : '';

/** @type {(format: Format, sides: Sides) => string} */
function formatSides(format, [before, after]) {
    const share = before && after ? `, ${(100 * Math.abs(after / before - 1)).toFixed(1)}%` : '';
    const change = before === after ? '' : ` (${formatChange(format, after - before)}${share})`;
    return `${format(before)} → ${format(after)}${change}`;
}

/** @type {(change: number, sides: Sides) => string} */
function tintOf(change, sides) {
    const share = Math.abs(change) / Math.max(...sides, 1);
    const shade = SHADES.filter((least) => share >= least).length;
    return shade ? `${change > 0 ? 'grew' : 'fell'}-${shade}` : 'unchanged';
}

/** @type {(diff: DiffSummary, title: string, row: DiffStackRow) => Description} */
function describeStack(diff, title, [, fn, calls, instructions, time, , timeChange]) {
    /** @type {[string, string][]} */
    const facts = [['Instructions', formatSides(formatExact, instructions)]];
    if (diff.hasTime)
        facts.push(['Time', formatSides(formatTime, time)]);
    if (fn >= 0)
        facts.push(['Calls', formatSides(formatExact, calls)]);
    const isNoise = diff.hasTime && !timeChange && time[0] !== time[1];
    return {title, facts, notes: isNoise ? ['The difference in time is within noise.'] : []};
}

/**
 * The stack that all others are on.
 * @param {DiffStackRow[]} stacks
 * @returns {DiffStackRow}
 */
function topOf(stacks) {
    const bottoms = stacks.filter(([caller]) => caller === 0);
    /** @param {(row: DiffStackRow) => number} valueOf */
    const sum = (valueOf) => bottoms.reduce((total, row) => total + valueOf(row), 0);
    /** @type {(index: 3 | 4) => Sides} */
    const sides = (index) => [sum((row) => row[index][0]), sum((row) => row[index][1])];
    return [-1, -1, [0, 0], sides(3), sides(4), sum((row) => row[5]), sum((row) => row[6])];
}

/** @type {(diff: DiffSummary, view: View) => Node[]} */
function buildNodes(diff, {weight, side}) {
    const weighsTime = diff.hasTime && weight === 'time';
    /** @type {Node[]} */
    const nodes = [];
    for (const row of [topOf(diff.stacks), ...diff.stacks]) {
        const [caller, fn, , instructions, time, instructionsChange, timeChange] = row;
        const sides = weighsTime ? time : instructions;
        const name = fn < 0 ? 'all threads' : diff.functions[fn]?.name ?? '[name left out]';
        const parent = nodes[caller];
        const node = {
            key: fn, fn, name, parent, children: [], depth: parent ? parent.depth + 1 : 0,
            weight: sides[side === 'before' ? 0 : 1],
            tint: tintOf(weighsTime ? timeChange : instructionsChange, sides),
            describe: () => describeStack(diff, name, row),
        };
        parent?.children.push(node);
        nodes.push(node);
    }
    return nodes;
}

/**
 * A column of the values afterwards, and one of their changes.
 * @param {'calls' | 'selfInstructions' | 'totalInstructions' | 'selfTime'} key
 * @param {string} heading
 * @param {Format} format
 * @param {(row: DiffRow) => boolean} [isReal] whether the change is beyond noise, if that is judged
 * @returns {Column<DiffRow>[]}
 */
function columnPair(key, heading, format, isReal) {
    /** @param {DiffRow} row */
    const changeOf = ({[key]: [before, after]}) => after - before;
    /** @type {(row: DiffRow, className: string, text: string) => HTMLElement} */
    const cell = (row, className, text) => Object.assign(
        element('td', `number ${className}`, text), {title: formatSides(format, row[key])});
    /** @param {DiffRow} row */
    const changeCell = (row) => {
        const text = formatChange(format, changeOf(row));
        if (isReal?.(row))
            return cell(row, changeOf(row) > 0 ? 'grew' : 'fell', text);
        return cell(row, 'noise', key === 'selfTime' && text ? '~' : text);
    };
    return [
        {key: `${key}After`, heading, isNumber: true, value: (row) => row[key][1],
         cell: (row) => cell(row, '', format(row[key][1]))},
        {key: `${key}Change`, heading: 'Change', isNumber: true, value: changeOf, cell: changeCell},
    ];
}

/** @type {(diff: DiffSummary) => Column<DiffRow>[]} */
function columnsOf({hasTime, isModelled}) {
    const time = `Self time${isModelled ? ' (modelled)' : ''}`;
    return [
        ...NAME_COLUMNS,
        {key: 'fate', heading: 'Status', isNumber: false, value: ({fate}) => fate || '~',
         cell: ({fate}) => element('td', 'noise', fate)},
        ...columnPair('calls', 'Calls', formatExact),
        ...columnPair('selfInstructions', 'Self instructions', formatExact,
                      (row) => row.instructionsChanged),
        ...hasTime ? columnPair('selfTime', time, formatTime, (row) => row.timeChanged) : [],
        ...columnPair('totalInstructions', 'Total instructions', formatExact),
    ];
}

/** @param {DiffSummary} diff */
function showWhole({titles, gaps, verdict, functions, functionCount, flameThreshold}) {
    const omissions = [
        functionCount > functions.length &&
            `the ${formatExact(functionCount - functions.length)} functions that changed least`,
        flameThreshold && `stacks of under ${formatExact(flameThreshold)} instructions and ` +
                          `${formatTime(flameThreshold)}, from the flame graph`,
    ];
    showHeader(titles.join(' → '), gaps.map((count, side) => count > 0 && chip(
        'danger', `${plural(count, 'gap')} ${side ? 'after' : 'before'}`,
        'These numbers miss what ran in the gaps. `ptscope check` says why.')),
    omissions.filter(Boolean).join('; '));
    find('diff-verdict', HTMLElement).textContent = verdict;
}

/** @type {(diff: DiffSummary, store: Store) => FunctionTable<DiffRow>} */
export function showDiff(diff, store) {
    document.body.classList.add('diff');
    showWhole(diff);
    const matcher = new Matcher(diff.functions);
    const table = new FunctionTable(columnsOf(diff), matcher, store);
    table.show(diff.functions.map((row, fn) => ({...row, fn})));

    const flame = new FlameGraph(matcher, store);
    const showSide = bindChoice('side', (side) => store.set({side}));
    const showWeight = bindChoice('weight', (weight) => store.set({weight}));
    find('weight', HTMLElement).hidden = !diff.hasTime;
    store.watch(['side', 'weight'], () => {
        showSide(store.view.side);
        showWeight(store.view.weight);
        flame.show(buildNodes(diff, store.view));
    });
    return table;
}
