// The verdict of `latency --compare` on the selected function: its first sentence beside the
// histogram, and in a panel each cause, with a slow call drawn above a typical one.

import {CallChart, lengthOf} from './call_chart.js';
import {dispatchKey, element, find} from './dom.js';
import {formatExact, formatTime, plural} from './format.js';
import {clamp} from './order.js';
import {messageOf, showProblem} from './status.js';

/** @import {Source} from './source.js' */
/** @import {Timeline} from './timeline.js' */
/** @import {Cause, Comparison, Drawing} from './types' */

// A comparison takes a pass over the trace, so for a longer one it waits to be asked for.
const MOST_UNASKED_INSTRUCTIONS = 2e8;
const REST_MILLISECONDS = 300;
// Beyond this ratio of the two calls, the shorter would be too narrow to read at the same scale.
const MOST_SHARED_RATIO = 4;

/** @type {(text: string, act: () => unknown) => HTMLElement} */
function link(text, act) {
    const button = element('button', 'link', text);
    button.addEventListener('click', () => Promise.resolve(act()).catch(showProblem));
    return button;
}

/** The terminal's text writes microseconds in ASCII. */
const forPage = (text = '') => text.replaceAll(/(?<=\d) us\b/g, ' µs');

export class Comparisons {
    /** @type {Map<number, Comparison>} */
    #known = new Map();
    #asking = new AbortController();
    /** The function whose comparison is under way, or -1. */
    #pending = -1;
    #answered = Promise.resolve();

    /**
     * @param {Timeline} timeline
     * @param {Source} source
     */
    constructor(timeline, source) {
        const {trace, store} = timeline;
        this.trace = trace;
        this.store = store;
        this.source = source;
        this.charts = ['slow-call', 'typical-call'].map((id) => new CallChart(id, timeline));
        store.watch(['fn'], () => this.#giveUp());
        store.watch(['fn', 'tab'], () => this.#follow());
        store.watch(['cause'], () => this.#known.has(store.view.fn) && this.#follow());
        find('compare', HTMLElement).addEventListener('keydown', (event) => dispatchKey(
            event, {ArrowUp: () => this.#stepCause(-1), ArrowDown: () => this.#stepCause(1)}));
    }

    /** That of the selected function, unless there is none or the user stops it. */
    async current() {
        const {fn} = this.store.view;
        if (!this.#known.has(fn)) {
            if (this.#pending !== fn)
                this.#ask(0);
            await this.#answered;
        }
        return this.#known.get(fn);
    }

    /** @param {number} step */
    #stepCause(step) {
        const {fn, cause} = this.store.view;
        const count = this.#known.get(fn)?.causes?.length ?? 0;
        this.store.set({cause: clamp(cause + step, 0, count - 1)});
    }

    #giveUp() {
        this.#asking.abort();
        this.#pending = -1;
    }

    #follow() {
        const {fn} = this.store.view;
        const known = this.#known.get(fn);
        const isQuick = this.trace.summary.instructions <= MOST_UNASKED_INSTRUCTIONS;
        if (known)
            this.#show(known);
        else if (!(fn in this.trace.summary.functions))
            this.#showNote(() => ['Select a call or a function to compare its slow calls.']);
        else if (this.#pending === fn)
            return;
        else if (!this.source.decodes || isQuick || this.store.view.tab === 'compare')
            this.#ask(this.source.decodes ? REST_MILLISECONDS : 0);
        else
            this.#offer();
    }

    #offer() {
        this.#showNote(() => [link('Explain its slow calls', () => this.#ask(0)),
                              ' (one more pass over the trace)']);
    }

    /** @param {number} delay in which the user may go on to another function */
    #ask(delay) {
        this.#answered = this.#fetch(delay);
    }

    /** @param {number} delay */
    async #fetch(delay) {
        const fn = this.#pending = this.store.view.fn;
        const {signal} = this.#asking = new AbortController();
        this.#showNote(() => ['Comparing its calls… ', link('Stop', () => {
            this.#giveUp();
            this.#offer();
        })]);
        try {
            await new Promise((resolve) => setTimeout(resolve, delay));
            signal.throwIfAborted();
            const comparison = await this.source.comparison(fn, signal);
            signal.throwIfAborted();
            if (comparison) {
                this.#known.set(fn, comparison);
                this.#show(comparison);
            } else {
                this.#showNote(() => ['This page has no verdict on it. ' +
                                      '`ptscope view -o FILE --compare NAME` saves one.']);
            }
        } catch (error) {
            if (!signal.aborted)
                this.#showNote(() => [`No verdict: ${messageOf(error)}`]);
        }
        if (!signal.aborted)
            this.#pending = -1;
    }

    /** @param {() => (string | Node)[]} make which is called for each of the two places */
    #showNote(make) {
        find('verdict', HTMLElement).replaceChildren(element('span', 'note', ...make()));
        find('compare-note', HTMLElement).replaceChildren(...make());
        find('compare-note', HTMLElement).hidden = false;
        find('comparison', HTMLElement).hidden = true;
    }

    /** @param {Comparison} comparison */
    #show(comparison) {
        const {refusal, preface = '', causes = [], calls = 0, command} = comparison;
        if (refusal) {
            this.#showNote(() => [refusal]);
            return;
        }
        const {store} = this;
        const [verdict] = (preface.trim() || causes[0].sentence).split('\n');
        find('verdict', HTMLElement).replaceChildren(
            forPage(verdict), ' ', store.view.tab === 'compare' ? ''
                : link('Compare two calls', () => store.jump({tab: 'compare'})));

        find('compare-note', HTMLElement).hidden = true;
        find('comparison', HTMLElement).hidden = false;
        const chosen = causes[store.view.cause] ?? causes.at(0);
        find('preface', HTMLElement).textContent = forPage(preface.trim());
        this.#showCauses(causes, chosen);
        find('evidence', HTMLElement).textContent = forPage(chosen?.evidence.trimEnd());
        find('command', HTMLElement).replaceChildren(
            `Of ${plural(calls, 'call')}, as by `, element('code', '', command));
        this.#showCalls(comparison, chosen);
    }

    /** @type {(causes: Cause[], chosen: Cause | undefined) => void} */
    #showCauses(causes, chosen) {
        const list = find('causes', HTMLElement);
        const hadFocus = list.contains(document.activeElement);
        list.replaceChildren(...causes.map((cause, index) => {
            const button = element('button', '', forPage(cause.sentence.trim()));
            button.setAttribute('aria-pressed', String(cause === chosen));
            button.addEventListener('click', () => this.store.set({cause: index}));
            return button;
        }));
        const pressed = list.querySelector('[aria-pressed=true]');
        pressed?.scrollIntoView({block: 'nearest'});
        if (hadFocus && pressed instanceof HTMLElement)
            pressed.focus();
    }

    /** @type {(comparison: Comparison, cause: Cause | undefined) => void} */
    #showCalls({typical, slowest}, cause) {
        const slow = cause ? cause.example : slowest;
        const lengths = [slow, typical].map((drawing) => lengthOf(this.trace, drawing));
        const longer = Math.max(...lengths);
        const names = [cause ? 'A slow call' : 'The slowest call', 'A typical call'];
        for (const [index, drawing] of [slow, typical].entries()) {
            const ratio = longer / Math.max(lengths[index], 1);
            const isMagnified = ratio > MOST_SHARED_RATIO;
            const caption = this.#captionOf(names[index], drawing, isMagnified ? ratio : 0);
            const chart = this.charts[index];
            if (drawing)
                caption.push(link('Show in the timeline', () => chart.showInTimeline()));
            if (index === 0 && cause?.fn !== undefined)
                caption.push(this.#linkToSource(cause.fn, cause.address));
            chart.show(drawing, isMagnified ? lengths[index] : longer, caption);
        }
    }

    /** @type {(fn: number, address?: string) => HTMLElement} */
    #linkToSource(fn, address = '') {
        return link(address ? 'Show the branch' : 'Show the source',
                    () => this.charts[0].showSource(fn, address));
    }

    /**
     * @param {string} name
     * @param {Drawing | null | undefined} drawing
     * @param {number} magnification or 0
     */
    #captionOf(name, drawing, magnification) {
        /** @type {(string | Node)[]} */
        const caption = [element('strong', '', name)];
        if (!drawing)
            return [...caption, ' cannot be drawn. '];
        const [, , , instructions, time] = drawing.call;
        const facts = [
            this.trace.summary.isTimed && formatTime(time), plural(instructions, 'instruction'),
            magnification && `magnified ${formatExact(Math.round(magnification))} times`,
        ];
        return [...caption, ` ${facts.filter(Boolean).join(' · ')}`];
    }
}
