// A function's listing, as the rows of the source pane's two lists.

/** @import {Listing} from './types' */

/**
 * A conditional branch has `taken`, and goes to `target` or `next` if the listing has those.
 * A `count` is of instructions. That of some calls has all that ran in them.
 * @typedef {{count: number, time: number}} Cost
 * @typedef {Cost & {fn: number, hasOthers: boolean}} Calls
 * @typedef {{address: string, text: string, count: number, time: number, origin: string,
 *            taken?: number, host: number, line?: Line, next?: Instruction,
 *            target?: Instruction, calls?: Calls}} Instruction
 * @typedef {{file: number, number: number, text: string | null, instructions: Instruction[],
 *            count: number, time: number, runs: number, calls: Calls[]}} Line
 * @typedef {{heading: string, line?: undefined, branch?: undefined, calls?: undefined} |
 *           {line: Line, branch?: Instruction, calls?: Calls}} SourceRow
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

/**
 * The calls of some instructions, added up by callee.
 * @param {Instruction[]} instructions
 */
function callsOf(instructions) {
    /** @type {Map<number, Calls>} */
    const byCallee = new Map();
    for (const calls of instructions.flatMap((it) => it.calls ?? [])) {
        const {count = 0, time = 0, hasOthers = false} = byCallee.get(calls.fn) ?? {};
        byCallee.set(calls.fn, {fn: calls.fn, count: count + calls.count, time: time + calls.time,
                                hasOthers: hasOthers || calls.hasOthers});
    }
    return [...byCallee.values()].sort((a, b) => b.time - a.time || b.count - a.count);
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
    constructor({files, hosts, hostsLeftOut, calls}, isInlined) {
        /** @type {Map<number, Line>[]} */
        const lines = files.map((it, file) => new Map(it.lines.map(([number, text]) => [
            number,
            {file, number, text, instructions: [], count: 0, time: 0, runs: 0, calls: []}])));
        const sites = new Map(calls.map(([address, count, time, fn, hasOthers]) =>
            [address, {count, time, fn, hasOthers: Boolean(hasOthers)}]));
        for (const [host, {name, instructions}] of hosts.entries()) {
            if (isInlined)
                this.code.push({heading: `in ${name}`});
            this.#addHost(host, instructions, lines);
        }
        if (hostsLeftOut)
            this.code.push({heading: `Not counted: copies in ${hostsLeftOut} more functions`});
        for (const instruction of this.instructions)
            instruction.calls = sites.get(instruction.address);
        this.count = sum(this.instructions.map(({count}) => count));
        this.time = sum(this.instructions.map(({time}) => time));
        this.isTimed = this.time > 0 || calls.some(([, , time]) => time > 0);
        this.weight = sum([this, ...sites.values()].map((cost) => this.weightOf(cost)));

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
        const name = path.slice(path.lastIndexOf('/') + 1);
        this.source.push({heading: isFound ? path : `${name} is missing, or newer than the ` +
                                                    `binary: ${path}`});
        for (const [index, line] of lines.entries()) {
            const {instructions} = line;
            line.count = sum(instructions.map(({count}) => count));
            line.time = sum(instructions.map(({time}) => time));
            line.runs = runsOf(instructions);
            line.calls = callsOf(instructions);
            if (isFound && index > 0 && line.number > lines[index - 1].number + 1)
                this.source.push({heading: '⋯'});
            this.source.push({line});
            for (const branch of instructions) {
                if (branch.taken !== undefined && branch.count && !branch.origin)
                    this.source.push({line, branch});
            }
            this.source.push(...line.calls.map((calls) => ({line, calls})));
        }
    }

    /** @param {Cost} cost */
    weightOf({count, time}) {
        return this.isTimed ? time : count;
    }

    /** The instruction that cost most with its calls, of the line that did. */
    get hottest() {
        /** @param {Instruction | Line} it */
        const total = (it) => sum([it, it.calls ?? []].flat().map((cost) => this.weightOf(cost)));
        /** @type {(all: Instruction[], weigh: (it: Instruction) => number) => Instruction} */
        const heaviest = (all, weigh) => all.reduce(
            (best, it) => it.count && (!best.count || weigh(it) > weigh(best)) ? it : best);
        const first = heaviest(this.instructions, (it) => total(it.line ?? it));
        return first.line ? heaviest(first.line.instructions, total) : first;
    }
}
