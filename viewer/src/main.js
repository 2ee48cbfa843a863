// Loads the summary, and joins the parts of the page.

import {Accounts} from './accounts.js';
import {Comparisons} from './comparison.js';
import {showDiff} from './diff.js';
import {bindChoice, dispatchKey, find, showTooltip} from './dom.js';
import {Inspector} from './inspector.js';
import {clamp} from './order.js';
import {openSource} from './source.js';
import {SourcePane} from './source_pane.js';
import {messageOf, showCurtain, showProblem, showSummary} from './status.js';
import {Store} from './store.js';
import {Timeline} from './timeline.js';
import {bindTimelineInput, followDrag} from './timeline_input.js';
import {showTotals} from './totals.js';
import {Trace} from './trace.js';

/** @import {Source} from './source.js' */

const TABS = ['flame', 'functions', 'source', 'compare'];

/** @param {Store} store */
function bindTheme(store) {
    const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
    const isDark = () => store.view.theme ? store.view.theme === 'dark' : systemIsDark.matches;
    const apply = () => {
        document.documentElement.dataset.theme = isDark() ? 'dark' : 'light';
        dispatchEvent(new Event('themechange'));
    };
    store.watch(['theme'], apply);
    systemIsDark.addEventListener('change', apply);
    find('theme', HTMLElement).addEventListener(
        'click', () => store.set({theme: isDark() ? 'light' : 'dark'}));
}

/**
 * @param {Trace} trace
 * @param {Store} store
 */
function bindPanels(trace, store) {
    find('panels', HTMLElement).hidden = !trace.summary.instructions;
    const showTab = bindChoice('tabs', (tab) => store.set({tab}));
    const showWeight = bindChoice('weight', (weight) => store.set({weight}));
    find('weight-time', HTMLElement).textContent = trace.timeLabel;
    store.watch(['tab', 'weight'], () => {
        const {tab, weight} = store.view;
        showTab(tab);
        showWeight(weight);
        find('panels', HTMLElement).dataset.tab = tab;
        find('weight', HTMLElement).hidden = tab !== 'flame' || !trace.summary.busyTime;
        for (const id of TABS)
            find(id, HTMLElement).hidden = id !== tab;
    });

    const splitter = find('splitter', HTMLElement);
    splitter.addEventListener('pointerdown', (start) => followDrag(splitter, start, ({y}) => {
        find('panels', HTMLElement).style.height = `${clamp(100 - 100 * y / innerHeight, 5, 80)}vh`;
    }));
}

/**
 * @param {Store} store
 * @param {{takeKey: (event: KeyboardEvent) => void}} table
 * @param {HTMLElement} home which gets the keys when the search is done
 */
function bindSearch(store, table, home) {
    const input = find('search', HTMLInputElement);
    store.watch(['search'], () => input.value = store.view.search);
    input.addEventListener('input', () => {
        store.prepareJump();
        store.set({search: input.value, tab: 'functions', fn: -1, call: []});
    });
    input.addEventListener('keydown', (event) => {
        table.takeKey(event);
        if (event.key === 'Escape') {
            store.cancelJump();
            store.set({search: ''});
        }
        if (event.key === 'Escape' || event.key === 'Enter')
            home.focus();
    });
}

/** @param {Store} store */
function bindKeys(store) {
    const help = find('help', HTMLDialogElement);
    find('show-help', HTMLElement).addEventListener('click', () => help.showModal());
    help.addEventListener('click', () => help.close());

    // A key may move what lies under the pointer. This runs first, so a key can show a new tooltip.
    addEventListener('keydown', () => showTooltip(undefined), {capture: true});

    /** @param {string} tab */
    const focusTab = (tab) => () => {
        store.set({tab});
        find(tab, HTMLElement).focus();
    };
    document.addEventListener('keydown', (event) => {
        if (event.target instanceof HTMLInputElement)
            return;
        dispatchKey(event, {
            '/': () => find('search', HTMLInputElement).select(),
            '?': () => help.open ? help.close() : help.showModal(),
            't': () => find('theme', HTMLElement).click(),
            'v': () => store.set({scope: store.view.scope === 'view' ? 'trace' : 'view'}),
            '1': () => find('timeline', HTMLElement).focus(),
            '2': focusTab('flame'),
            '3': focusTab('functions'),
            '4': () => find('histogram', HTMLElement).querySelector('button')?.focus(),
            '5': focusTab('source'),
            '6': focusTab('compare'),
        });
    });
}

function showWorkspace() {
    find('curtain', HTMLElement).hidden = true;
    find('workspace', HTMLElement).hidden = false;
}

/** @type {(trace: Trace, source: Source, store: Store) => void} */
function showTrace(trace, source, store) {
    showSummary(trace, source.omissions);
    if (trace.summary.lanes.length === 0) {
        showCurtain('Nothing was traced',
                    'The recording has no calls and no events, or none that the options select. ' +
                    '`ptscope check` tells more of it.');
        return;
    }

    showWorkspace();
    bindPanels(trace, store);
    const timeline = new Timeline(trace, source, store);
    const inspector = new Inspector(timeline, source, new Comparisons(timeline, source));
    const table = showTotals(trace, new Accounts(timeline, source), store);
    new SourcePane(timeline, source);
    table.addEventListener('open', () => inspector.goToLongest().catch(showProblem));
    bindTimelineInput(timeline);
    bindSearch(store, table, timeline.surface.frame);
    bindKeys(store);
    timeline.surface.frame.focus();
}

async function main() {
    const store = new Store();
    bindTheme(store);
    const source = openSource();
    const summary = await source.summary((share) => showCurtain(
        'Decoding the trace', `${Math.floor(100 * share)}% of one pass, for the overview`, share));
    if ('lanes' in summary) {
        showTrace(new Trace(summary), source, store);
        return;
    }
    showWorkspace();
    const table = showDiff(summary, store);
    bindSearch(store, table, table.frame);
    bindKeys(store);
}

main().catch((error) => showCurtain('The trace cannot be shown', messageOf(error)));
