// What the page says of itself: that it is loading, has failed, or shows less than there is.

import {element, find} from './dom.js';
import {formatCount, formatTime, plural} from './format.js';

/** @import {Scale} from './scale.js' */
/** @import {Trace} from './trace.js' */

// In a wider view, the place of a call inside its tick is less than a few pixels.
const SPREAD_SHOWS_BELOW = 200_000;

const WHY_MISSING = {
    file: 'was not found. Give a copy with --symfs DIR, or run `ptscope bundle` where it is.',
    changed: 'has changed since it ran. Give the original with --symfs DIR.',
    kernel: 'was not found. Record with --kcore, or give the kernel\'s image with --vmlinux FILE.',
    generated: 'holds generated code that was not saved. Have the JIT compiler write a jitdump ' +
               'file, or record with --source=software.',
};

/**
 * Covers the page.
 * @param {string} title
 * @param {string} text
 * @param {number} [progress] from 0 to 1
 */
export function showCurtain(title, text, progress) {
    const bar = find('curtain-progress', HTMLProgressElement);
    find('curtain-title', HTMLElement).textContent = title;
    find('curtain-text', HTMLElement).textContent = text;
    find('curtain', HTMLElement).hidden = false;
    bar.hidden = progress === undefined;
    bar.value = progress ?? 0;
}

/** @param {unknown} error */
export const messageOf = (error) => error instanceof Error ? error.message : String(error);

/** @param {unknown} error one that leaves the page usable, or undefined to hide the last */
export function showProblem(error) {
    const banner = find('problem', HTMLElement);
    banner.hidden = !error;
    banner.textContent = error ? messageOf(error) : '';
}

/**
 * @param {Trace} trace
 * @param {Scale} scale
 * @param {{grain: number, inlinedGrain: number, hidden: number, isBusy: boolean}} state
 */
export function showDetailStatus(trace, scale, {grain, inlinedGrain, hidden, isBusy}) {
    const {isTimed, instructions, gaps} = trace.summary;
    /** @param {number} length */
    const format = (length) => `${trace.formatLength(length)}${isTimed ? '' : ' instructions'}`;
    const parts = [`${format(scale.span)} in view`];
    if (!instructions) {
        parts.push(gaps ? 'there are no calls, since nothing could be decoded; the gaps say why'
                        : 'there are no calls, since the recording has no trace of branches');
    }
    if (hidden)
        parts.push(`hiding ${plural(hidden, 'thread')} that did not live then`);
    const visible = isBusy || !instructions ? Infinity : Math.max(2 * scale.pixel, 1);
    if (grain > visible)
        parts.push(`calls shorter than ${format(grain)} may be left out`);
    if (inlinedGrain > Math.max(grain, visible))
        parts.push(`inlined frames are right only to ${format(inlinedGrain)}`);
    if (isTimed && instructions && scale.span < SPREAD_SHOWS_BELOW)
        parts.push('between two ticks of the clock, calls are placed by instruction count');
    find('status', HTMLElement).textContent = parts.join(' · ');
    find('timeline', HTMLElement).setAttribute('aria-busy', String(isBusy));
}

/** @type {(className: string, text: string, explanation?: string) => HTMLElement} */
export const chip = (className, text, explanation = '') =>
    Object.assign(element('li', className, text), {title: explanation});

/**
 * @param {string} title
 * @param {(HTMLElement | false)[]} chips
 * @param {string} omissions
 */
export function showHeader(title, chips, omissions) {
    document.title = `${title} – ptscope`;
    find('title', HTMLElement).textContent = find('title', HTMLElement).title = title;
    find('chips', HTMLElement).replaceChildren(...chips.filter((item) => item !== false));
    find('omissions', HTMLElement).hidden = !omissions;
    find('omissions', HTMLElement).textContent = `Left out of this page: ${omissions}.`;
}

/**
 * @param {Trace} trace
 * @param {string} omissions
 */
export function showSummary({summary}, omissions) {
    const {title, isTimed, isModelled, length, instructions, gaps, lanes} = summary;
    showHeader(title, [
        isTimed && chip('', formatTime(length)),
        chip('', `${instructions ? formatCount(instructions) : 'no'} instructions`),
        chip('', plural(lanes.filter(({tid}) => tid !== undefined).length, 'thread')),
        gaps > 0 && chip('danger', plural(gaps, 'gap'),
                         'Trace was lost or could not be decoded. `ptscope check` says why.'),
        isTimed && isModelled && chip('caution', 'modelled time',
            'From the software source, and not measured: 1 ns for each instruction, plus real ' +
            'time in the kernel. Calls and counts are exact.'),
        !isTimed && chip('caution', 'no timestamps',
            'The axis counts each thread\'s instructions, so threads cannot be compared in time.'),
    ], omissions);

    find('missing', HTMLElement).hidden = summary.missing.length === 0;
    find('missing', HTMLElement).replaceChildren(...summary.missing.map(
        ({path, kind}) => element('li', '', `Calls are missing: ${path} ${WHY_MISSING[kind]}`)));
}
