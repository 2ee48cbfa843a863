// Loads the summary, and joins the parts of the page.

import {Accounts} from './accounts.js';
import {bindChoice, dispatchKey, find, showTooltip} from './dom.js';
import {FlameGraph} from './flame.js';
import {Inspector} from './inspector.js';
import {clamp} from './order.js';
import {openSource} from './source.js';
import {messageOf, showCurtain, showProblem, showSummary} from './status.js';
import {Store} from './store.js';
import {FunctionTable} from './table.js';
import {Timeline} from './timeline.js';
import {bindTimelineInput, followDrag} from './timeline_input.js';
import {Trace} from './trace.js';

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
        const isFlame = store.view.tab === 'flame';
        showTab(store.view.tab);
        showWeight(store.view.weight);
        find('flame', HTMLElement).hidden = !isFlame;
        find('weight', HTMLElement).hidden = !isFlame || !trace.summary.busyTime;
        find('functions', HTMLElement).hidden = isFlame;
    });

    const splitter = find('splitter', HTMLElement);
    splitter.addEventListener('pointerdown', (start) => followDrag(splitter, start, ({y}) => {
        find('panels', HTMLElement).style.height = `${clamp(100 - 100 * y / innerHeight, 5, 80)}vh`;
    }));
}

/**
 * @param {Store} store
 * @param {FunctionTable} table
 */
function bindSearch(store, table) {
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
            find('timeline', HTMLElement).focus();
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
        });
    });
}

async function main() {
    const store = new Store();
    bindTheme(store);
    const source = openSource();
    const trace = new Trace(await source.summary((share) => showCurtain(
        'Decoding the trace', `${Math.floor(100 * share)}% of one pass, for the overview`, share)));
    showSummary(trace, source.omissions);
    if (trace.summary.lanes.length === 0) {
        showCurtain('Nothing was traced',
                    'The recording has no calls and no events, or none that the options select. ' +
                    '`ptscope check` tells more of it.');
        return;
    }

    find('curtain', HTMLElement).hidden = true;
    find('workspace', HTMLElement).hidden = false;
    bindPanels(trace, store);
    const timeline = new Timeline(trace, source, store);
    const inspector = new Inspector(timeline, source);
    const accounts = new Accounts(timeline, source);
    const table = new FunctionTable(trace, accounts, store);
    new FlameGraph(trace, accounts, store);
    table.addEventListener('open', () => inspector.goToLongest().catch(showProblem));
    bindTimelineInput(timeline);
    bindSearch(store, table);
    bindKeys(store);
    find('timeline', HTMLElement).focus();
}

main().catch((error) => showCurtain('The trace cannot be shown', messageOf(error)));
