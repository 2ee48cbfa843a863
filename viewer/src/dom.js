// The document. Strings enter it only as text nodes, so no name in a trace can become markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
    const found = document.getElementById(id);
    if (!(found instanceof type))
        throw new Error(`the page lacks #${id}`);
    return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className)
        made.className = className;
    made.append(...children);
    return made;
}

/**
 * What there is to say of one thing, in a tooltip or in the inspector.
 * @typedef {{title: string, facts: [string, string][], notes?: string[]}} Description
 */

/** @param {Description} description */
export function factList({facts, notes = []}) {
    const entries = facts.flatMap(
        ([term, value]) => [element('dt', '', term), element('dd', '', value)]);
    return [element('dl', 'facts', ...entries), ...notes.map((note) => element('p', 'note', note))];
}

/**
 * @param {Description | undefined} description nothing hides the tooltip
 * @param {{clientX: number, clientY: number}} [near]
 */
export function showTooltip(description, near) {
    const tooltip = find('tooltip', HTMLElement);
    tooltip.hidden = !description;
    if (!description || !near)
        return;
    tooltip.replaceChildren(element('h3', 'name', description.title), ...factList(description));

    const margin = 14;
    /** @type {(at: number, size: number, room: number) => string} */
    const beside = (at, size, room) =>
        `${Math.max(0, at + margin + size < room ? at + margin : at - margin - size)}px`;
    tooltip.style.left = beside(near.clientX, tooltip.offsetWidth, innerWidth);
    tooltip.style.top = beside(near.clientY, tooltip.offsetHeight, innerHeight);
}

/**
 * Runs the action that a key is bound to, if there is one. A letter is named in lower case, and
 * Shift is named only with a key that is no character, as in "Shift+ArrowUp".
 * @param {KeyboardEvent} event
 * @param {Record<string, (() => void) | undefined>} actions
 */
export function dispatchKey(event, actions) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented)
        return;
    const name = event.key.length === 1 ? event.key.toLowerCase()
                                        : `${event.shiftKey ? 'Shift+' : ''}${event.key}`;
    const action = actions[name];
    if (action) {
        event.preventDefault();
        action();
    }
}

/**
 * Makes a row of buttons a choice of one. Each has its choice as its `value`.
 * @param {string} id
 * @param {(value: string) => void} choose
 * @returns {(value: string) => void} shows which is chosen
 */
export function bindChoice(id, choose) {
    const buttons = [...find(id, HTMLElement).querySelectorAll('button')];
    for (const button of buttons)
        button.addEventListener('click', () => choose(button.value));
    return (value) => {
        for (const button of buttons)
            button.setAttribute('aria-pressed', String(button.value === value));
    };
}
