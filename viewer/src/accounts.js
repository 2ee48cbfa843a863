// What the flame graph and the table count: the whole trace, or the period that is in view.

import {bindChoice, find} from './dom.js';
import {messageOf} from './status.js';

/** @import {Source} from './source.js' */
/** @import {Timeline} from './timeline.js' */
/** @import {Account} from './types' */

const REST_MILLISECONDS = 200; // a period is counted once the view has stood still for so long
const FIRST_STEP = 64; // nanoseconds

/** Fires "change" when `current` does. */
export class Accounts extends EventTarget {
    /** @type {AbortController | undefined} */
    #counting;

    /**
     * @param {Timeline} timeline
     * @param {Source} source
     */
    constructor(timeline, source) {
        super();
        const {trace: {summary}, store} = timeline;
        this.timeline = timeline;
        this.source = source;
        /** @type {Account} */
        this.current = summary;
        this.canNarrow = source.decodes && summary.isTimed;

        const showScope = bindChoice('scope', (scope) => store.set({scope}));
        find('scope', HTMLElement).hidden = !this.canNarrow;
        store.watch(['scope'], () => showScope(store.view.scope));
        store.watch(['scope', 'from', 'to'], () => this.#follow());
    }

    get isNarrowed() {
        return this.current !== this.timeline.trace.summary;
    }

    /** Giving up the last request frees the server for the timeline's. */
    #follow() {
        const {store, scale, trace} = this.timeline;
        this.#counting?.abort();
        if (!this.canNarrow || store.view.scope !== 'view' || scale.span >= scale.length) {
            this.#show(trace.summary);
            return;
        }
        const {signal} = this.#counting = new AbortController();
        this.#showState('counting…', true);
        this.#count(signal).catch((error) => {
            if (!signal.aborted)
                this.#showState(`Not counted: ${messageOf(error)}`, true);
        });
    }

    /** @param {AbortSignal} signal */
    async #count(signal) {
        await new Promise((resolve) => setTimeout(resolve, REST_MILLISECONDS));
        signal.throwIfAborted();
        const {from: start, to} = await this.timeline.ticksInView();
        let from = start;
        let account = await this.source.period({from, to}, signal);
        // Code is counted at the tick before it. If the view has no tick, that one lies earlier.
        const isRunning = this.timeline.showsRunningCode;
        for (let step = FIRST_STEP; isRunning && !account.instructions && from > 0; step *= 2) {
            from = Math.max(from - step, 0);
            account = await this.source.period({from, to}, signal);
        }
        signal.throwIfAborted();
        this.#show(account);
    }

    /** @param {Account} account */
    #show(account) {
        this.#showState('', false);
        if (account !== this.current) {
            this.current = account;
            this.dispatchEvent(new Event('change'));
        }
    }

    /** @type {(text: string, isStale: boolean) => void} */
    #showState(text, isStale) {
        find('counting', HTMLElement).textContent = text;
        find('totals', HTMLElement).setAttribute('aria-busy', String(isStale));
    }
}
