// Shorter forms of a function's name, for a bar that has no room for all of it.

/**
 * The brackets stay. From one that is never closed, as in operator<<, so does all the rest.
 * @param {string} name
 */
export function withoutArguments(name) {
    let depth = 0;
    let [kept, inside] = ['', ''];
    for (const character of name) {
        depth -= Number(character === '>' && depth > 0);
        [kept, inside] = depth ? [kept, inside + character] : [kept + character, ''];
        depth += Number(character === '<');
    }
    return name.startsWith('<') ? name : kept + inside;
}

/**
 * The name itself; then without template arguments; then without one outer scope after another.
 * @param {string} name
 */
export function formsOf(name) {
    const scopes = withoutArguments(name).split('::');
    return [...new Set([name, ...scopes.map((_, first) => scopes.slice(first).join('::'))])];
}
