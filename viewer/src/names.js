// Shorter forms of a function's name, for a bar that has no room for all of it.

const INLINED_MARK = ' (inlined)';

/** @param {string} name */
export const withoutMark = (name) =>
    name.endsWith(INLINED_MARK) ? name.slice(0, -INLINED_MARK.length) : name;

/**
 * The brackets stay. From one that is never closed, as in operator<<, so does all the rest.
 * @param {string} name
 */
function withEmptyBrackets(name) {
    let depth = 0;
    let [kept, inside] = ['', ''];
    for (const character of name) {
        depth -= Number(character === '>' && depth > 0 && !inside.endsWith('-'));
        [kept, inside] = depth ? [kept, inside + character] : [kept + character, ''];
        depth += Number(character === '<');
    }
    return kept + inside;
}

/**
 * Rust's `<Type as Trait>::method::<T>` becomes `Type::method`.
 * @param {string} name
 */
export function withoutArguments(name) {
    const short = name.startsWith('<')
        ? withEmptyBrackets(name.slice(1)).replace(/( as .*?)?(?<![<-])>(?=::)/, '')
        : withEmptyBrackets(name);
    return short.replaceAll('::<>', '') || name;
}

/**
 * The name itself; then without its mark and its template arguments; then without one outer scope
 * after another. One that is only an offset in a binary ends as that offset.
 * @param {string} name
 */
export function formsOf(name) {
    const scopes = withoutArguments(withoutMark(name)).split('::');
    const inner = scopes.map((_, first) => scopes.slice(first).join('::'));
    return [...new Set([name, withoutMark(name), ...inner, ...name.match(/\+0x[0-9a-f]+$/) ?? []])];
}
