// The view: all that the user has chosen. It lives in the URL's fragment, so a link restores it.

const URL_DELAY_MILLISECONDS = 150; // browsers refuse to rewrite the URL on every frame

const DEFAULTS = {
    from: 0,
    to: 0, // an empty range is the whole trace
    scroll: 0,
    toggled: /** @type {number[]} */ ([]), // the lanes that were opened or closed
    call: /** @type {number[]} */ ([]), // its lane, its depth and a position inside it
    fn: -1,
    search: '',
    tab: 'flame',
    scope: 'trace', // of the flame graph and the table
    root: /** @type {number[]} */ ([]), // of the flame graph: the keys of the frames down to it
    weight: 'instructions',
    sort: 'selfInstructions',
    reversed: 0,
    measure: 'time', // of the histogram
    counted: 'call', // by the source pane, if a call is selected
    during: /** @type {number[]} */ ([]), // the key of a call that it counts, if none is selected
    address: '', // of the instruction that is selected in the source pane
    cause: 0, // of those that the verdict lists
    side: 'after', // whose costs are the widths in a diff
    theme: '', // the system's
};

/** @type {Record<string, string[] | undefined>} what a part may be, other than its default */
const ALTERNATIVES = {
    tab: ['functions', 'source', 'compare'],
    scope: ['view'],
    weight: ['time'],
    measure: ['instructions'],
    counted: ['trace'],
    side: ['before'],
    theme: ['light', 'dark'],
};

/** @typedef {typeof DEFAULTS} View */

/**
 * A part that is missing or malformed gets its default.
 * @param {string} fragment
 * @returns {View}
 */
function parseView(fragment) {
    const given = new URLSearchParams(fragment.slice(1));
    const entries = Object.entries(DEFAULTS).map(([name, usual]) => {
        const text = given.get(name);
        if (!text || ALTERNATIVES[name]?.includes(text) === false)
            return [name, usual];
        if (typeof usual === 'string')
            return [name, text];
        const numbers = text.split('_').map(Number);
        if (!numbers.every(Number.isFinite))
            return [name, usual];
        return [name, Array.isArray(usual) ? numbers : numbers[0]];
    });
    return Object.fromEntries(entries);
}

/** @param {View[keyof View]} value */
function formatValue(value) {
    if (typeof value === 'string')
        return value;
    return [value].flat().map((number) => Number(number.toFixed(3))).join('_');
}

/** @param {View} view */
function formatView(view) {
    const names = /** @type {(keyof View)[]} */ (Object.keys(DEFAULTS));
    const changed = names.filter((name) => formatValue(view[name]) !== formatValue(DEFAULTS[name]));
    return `#${new URLSearchParams(changed.map((name) => [name, formatValue(view[name])]))}`;
}

export class Store {
    view = parseView(location.hash);
    /** @type {{names: (keyof View)[], react: () => void}[]} */
    #watchers = [];
    #timer = 0;
    /** @type {View | undefined} */
    #beforeJump;

    constructor() {
        // The theme is a preference and not a place, so Back leaves it alone.
        addEventListener('hashchange', () => {
            this.cancelJump();
            this.set({...parseView(location.hash), theme: this.view.theme});
        });
    }

    /**
     * Calls `react` now, and whenever one of these parts of the view changes.
     * @param {(keyof View)[]} names
     * @param {() => void} react
     */
    watch(names, react) {
        this.#watchers.push({names, react});
        react();
    }

    /** @param {Partial<View>} changes */
    set(changes) {
        const before = this.view;
        const after = this.view = this.#with(changes);
        if (before.from !== after.from || before.to !== after.to)
            this.cancelJump();
        for (const {names, react} of this.#watchers) {
            if (names.some((name) => String(before[name]) !== String(after[name])))
                react();
        }
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#writeUrl(), URL_DELAY_MILLISECONDS);
    }

    /** Makes the changes from now on a part of the next jump, so that Back undoes them too. */
    prepareJump() {
        this.#beforeJump ??= this.view;
    }

    cancelJump() {
        this.#beforeJump = undefined;
    }

    /**
     * Makes a change that the browser's Back button undoes.
     * @param {Partial<View>} changes
     */
    jump(changes) {
        const before = formatView(this.#beforeJump ?? this.view);
        const after = formatView(this.#with(changes));
        this.cancelJump();
        if (after !== before) {
            history.replaceState(null, '', before);
            history.pushState(null, '', after);
        }
        this.set(changes);
    }

    /**
     * What was chosen within one function or call means nothing in another.
     * @param {Partial<View>} changes
     */
    #with(changes) {
        const isOtherFunction = changes.fn !== undefined && changes.fn !== this.view.fn;
        return {...this.view, ...isOtherFunction ? {address: '', cause: 0} : {},
                ...isOtherFunction || changes.call ? {during: []} : {}, ...changes};
    }

    #writeUrl() {
        history.replaceState(null, '', formatView(this.view));
    }
}
