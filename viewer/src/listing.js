// A function's listing, as the rows of the source pane's two lists.

/** @import {Listing} from './types' */

/**
 * A conditional branch has `taken`, and goes to `target` or `next` if the listing has those.
 * @typedef {{address: string, text: string, count: number, time: number, origin: string,
 *            taken?: number, host: number, line?: Line, next?: Instruction,
 *            target?: Instruction}} Instruction
 * @typedef {{file: number, number: number, text: string | null, instructions: Instruction[],
 *            count: number, time: number, runs: number}} Line
 * @typedef {{heading: string, line?: undefined, branch?: undefined} |
 *           {line: Line, branch?: Instruction}} SourceRow
 * @typedef {{heading: string} | Instruction} CodeRow
 */

/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * How often a line ran: in each host, as often as its own instruction that ran most. One that is
 * all code of an inlined callee, which may loop, goes by the first of that code that ran.
 * @param {Instruction[]} instructions
 */
function runsOf(instructions) {
    const hosts = [...new Set(instructions.map(({host}) => host))];
    return sum(hosts.map((host) => {
        const ran = instructions.filter((it) => it.host === host && it.count);
        const own = ran.filter(({origin}) => !origin);
        return own.reduce((most, {count}) => Math.max(most, count), 0) || (ran[0]?.count ?? 0);
    }));
}

export class ListingRows {
    /** @type {SourceRow[]} */
    source = [];
    /** @type {CodeRow[]} */
    code = [];
    /** @type {Instruction[]} */
    instructions = [];

    /**
     * @param {Listing} listing
     * @param {boolean} isInlined
     */
    constructor({files, hosts, hostsLeftOut}, isInlined) {
        /** @type {Map<number, Line>[]} */
        const lines = files.map((it, file) => new Map(it.lines.map(([number, text]) => [
            number, {file, number, text, instructions: [], count: 0, time: 0, runs: 0}])));
        for (const [host, {name, instructions}] of hosts.entries()) {
            if (isInlined)
                this.code.push({heading: `in ${name}`});
            this.#addHost(host, instructions, lines);
        }
        if (hostsLeftOut)
            this.code.push({heading: `Not counted: copies in ${hostsLeftOut} more functions`});
        this.count = sum(this.instructions.map(({count}) => count));
        this.time = sum(this.instructions.map(({time}) => time));

        // The file that the function starts in comes first.
        const own = this.instructions.find(({line}) => line)?.line?.file;
        for (const file of [...files.keys()].sort((a, b) => Number(b === own) - Number(a === own)))
            this.#addFile(files[file].path, [...lines[file].values()]);
    }

    /**
     * @param {number} host
     * @param {Listing['hosts'][0]['instructions']} rows
     * @param {Map<number, Line>[]} lines
     */
    #addHost(host, rows, lines) {
        /** @type {Instruction[]} */
        const instructions = rows.map(([address, text, count, time, file, number, origin, taken]) =>
            ({address, text, count, time, origin, taken, host, line: lines[file]?.get(number)}));
        const byAddress = new Map(instructions.map((it) => [it.address, it]));
        for (const [index, instruction] of instructions.entries()) {
            const [, , , , , , , , target = '', next = ''] = rows[index];
            instruction.target = byAddress.get(target);
            instruction.next = byAddress.get(next);
            instruction.line?.instructions.push(instruction);
            this.instructions.push(instruction);
            this.code.push(instruction);
        }
    }

    /** @type {(path: string, lines: Line[]) => void} */
    #addFile(path, lines) {
        const isFound = lines.some(({text}) => text !== null);
        const why = isFound ? '' : ' was not found, or is newer than the binary';
        this.source.push({heading: path + why});
        for (const [index, line] of lines.entries()) {
            const {instructions} = line;
            line.count = sum(instructions.map(({count}) => count));
            line.time = sum(instructions.map(({time}) => time));
            line.runs = runsOf(instructions);
            if (isFound && index > 0 && line.number > lines[index - 1].number + 1)
                this.source.push({heading: '⋯'});
            this.source.push({line});
            for (const branch of instructions) {
                if (branch.taken !== undefined && branch.count && !branch.origin)
                    this.source.push({line, branch});
            }
        }
    }

    /** The first instruction that ran of the line that cost most, or else the costliest one. */
    get hottest() {
        /** @param {{count: number, time: number}} it */
        const cost = (it) => this.time ? it.time : it.count;
        /** @param {Instruction} it */
        const weight = (it) => it.count ? cost(it.line ?? it) : -1;
        return this.instructions.reduce((best, it) => weight(it) > weight(best) ? it : best);
    }
}
