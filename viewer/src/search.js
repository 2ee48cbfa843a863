// Which functions a search finds.

/** @import {Named} from './types' */

export class Matcher {
    #search = '';
    /** @type {boolean[]} */
    #matches = [];

    /** @param {Named[]} functions */
    constructor(functions) {
        this.functions = functions;
    }

    /**
     * Whether a function's name or binary holds each word of the search, in any case.
     * @param {string} search
     * @param {number} fn
     */
    matches(search, fn) {
        if (search && search !== this.#search) {
            const words = search.toLowerCase().split(' ');
            this.#search = search;
            this.#matches = this.functions.map(({name, binary}) => {
                const text = `${name} ${binary}`.toLowerCase();
                return words.every((word) => text.includes(word));
            });
        }
        return !search || this.#matches[fn] === true;
    }
}
