// The flame graph of the whole trace, with callers on top and the costliest callee on the left.

import {dispatchKey, find, showTooltip} from './dom.js';
import {formatExact, formatShare, formatTime, plural} from './format.js';
import {clamp} from './order.js';
import {ROW_HEIGHT, Surface} from './surface.js';

/** @import {Description} from './dom.js' */
/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */

/**
 * `fn` is -1 for the top, and for the threads of one name.
 * @typedef {{index: number, depth: number, name: string, fn: number, calls: number,
 *            instructions: number, time: number, parent?: Node, children: Node[]}} Node
 * @typedef {{node: Node, left: number, right: number}} Box
 */

const NARROWEST = 0.5; // pixels

/** @param {Trace} trace */
function buildNodes(trace) {
    /** @type {Node} */
    const top = {index: 0, depth: 0, name: 'all threads', fn: -1, calls: 0,
                 instructions: trace.summary.instructions, time: trace.busyTime, children: []};
    const nodes = [top];
    const path = [top];
    for (const [depth, subject, calls, instructions, time] of trace.summary.flame) {
        const named = typeof subject === 'string'
            ? {name: subject, fn: -1} : {name: trace.functionAt(subject).name, fn: subject};
        const parent = path[depth];
        const node = {...named, index: nodes.length, depth: depth + 1, calls, instructions, time,
                      parent, children: []};
        parent.children.push(node);
        nodes.push(path[depth + 1] = node);
    }
    return nodes;
}

export class FlameGraph {
    /** @type {Box[]} */
    #boxes = [];
    /** @type {Node | undefined} */
    #cursor;

    /**
     * @param {Trace} trace
     * @param {Store} store
     */
    constructor(trace, store) {
        this.trace = trace;
        this.store = store;
        this.nodes = buildNodes(trace);
        this.surface = new Surface(find('flame', HTMLElement), () => this.#paint());
        store.watch(['weight'], () => {
            for (const {children} of this.nodes)
                children.sort((a, b) => this.#weight(b) - this.#weight(a));
        });
        store.watch(['weight', 'root', 'search', 'fn'], () => this.surface.invalidate());
        this.#bindInput();
    }

    get #root() {
        return this.nodes[this.store.view.root] ?? this.nodes[0];
    }

    /** @param {Node} node */
    #weight(node) {
        return this.store.view.weight === 'time' && this.trace.busyTime ? node.time
                                                                        : node.instructions;
    }

    #layOut() {
        const {width} = this.surface;
        const pixelsPerUnit = width / this.#weight(this.#root);
        const boxes = [{node: this.#root, left: 0, right: width}];
        for (const box of boxes) {
            let {left} = box;
            for (const node of box.node.children) {
                const right = left + this.#weight(node) * pixelsPerUnit;
                if (!(right - left >= NARROWEST))
                    break;
                boxes.push({node, left, right});
                left = right;
            }
        }
        this.surface.setExtent((boxes[boxes.length - 1].node.depth + 1) * ROW_HEIGHT);
        for (let node = this.#root.parent; node; node = node.parent)
            boxes.push({node, left: 0, right: width});
        return boxes;
    }

    #paint() {
        const {surface, trace, store: {view}} = this;
        if (!trace.summary.instructions) {
            const cause = trace.summary.gaps ? 'No instruction could be decoded. The gaps say why.'
                                             : 'This recording has no trace of branches.';
            surface.write('muted', cause, 12, 20);
            return;
        }
        this.#boxes = this.#layOut();
        for (const {node, left, right} of this.#boxes) {
            const y = node.depth * ROW_HEIGHT - surface.frame.scrollTop;
            if (y <= -ROW_HEIGHT || y >= surface.height)
                continue;
            const isLit = node.depth >= this.#root.depth && trace.matches(view.search, node.fn);
            const tint = node.fn < 0 ? 'tint-unknown' : surface.tint(node.name);
            const start = Math.floor(left);
            const end = Math.max(Math.floor(right), start + 1);
            surface.bar(isLit ? tint : 'dimmed', node.name, start, end, y);
            if (node === this.#cursor && (node.fn === view.fn || node.fn < 0))
                surface.outline(start + 1, end - 1, y);
        }
    }

    /** @param {MouseEvent} event */
    #nodeAt(event) {
        const {x, y} = this.surface.locate(event);
        const depth = Math.floor((y + this.surface.frame.scrollTop) / ROW_HEIGHT);
        return this.#boxes.find(
            ({node, left, right}) => node.depth === depth && left <= x && x < right)?.node;
    }

    /**
     * @param {Node} node
     * @returns {Description}
     */
    #describe({name, fn, calls, instructions, time}) {
        const {trace} = this;
        const share = formatShare(instructions, trace.summary.instructions);
        /** @type {[string, string][]} */
        const facts = [['Instructions', `${formatExact(instructions)} (${share})`]];
        if (trace.busyTime) {
            facts.push([trace.timeLabel,
                        `${formatTime(time)} (${formatShare(time, trace.busyTime)})`]);
        }
        if (fn >= 0)
            facts.push(['Calls', formatExact(calls)], ['Binary', trace.functionAt(fn).binary]);
        const {flameThreshold} = trace.summary;
        const notes = instructions < 1000 * flameThreshold
            ? [`Callees of under ${plural(flameThreshold, 'instruction')} are left out.`] : [];
        return {title: name, facts, notes};
    }

    /** @param {Node | undefined} node */
    #select(node) {
        if (!node)
            return;
        this.#cursor = node;
        if (node.fn >= 0)
            this.store.set({fn: node.fn, call: []});
        const {frame} = this.surface;
        const y = node.depth * ROW_HEIGHT;
        frame.scrollTop = clamp(frame.scrollTop, y + ROW_HEIGHT - frame.clientHeight, y);
        this.surface.invalidate();
    }

    /** @param {number} step */
    #selectSibling(step) {
        const node = this.#cursor ?? this.#root;
        const siblings = node.depth > this.#root.depth && node.parent?.children || [node];
        this.#select(siblings[siblings.indexOf(node) + step]);
    }

    #bindInput() {
        const {canvas, frame} = this.surface;
        /** @param {Node | undefined} node */
        const widen = (node) => node && this.store.jump({root: node.index});
        canvas.addEventListener('pointermove', (event) => {
            const node = this.#nodeAt(event);
            canvas.style.cursor = node ? 'pointer' : '';
            showTooltip(node && this.#describe(node), event);
        });
        canvas.addEventListener('pointerleave', () => showTooltip(undefined));
        canvas.addEventListener('click', (event) => {
            const node = this.#nodeAt(event);
            this.#select(node);
            widen(node);
        });
        frame.addEventListener('keydown', (event) => dispatchKey(event, {
            ArrowUp: () => this.#select((this.#cursor ?? this.#root).parent),
            ArrowDown: () => this.#select((this.#cursor ?? this.#root).children[0]),
            ArrowLeft: () => this.#selectSibling(-1),
            ArrowRight: () => this.#selectSibling(1),
            Enter: () => widen(this.#cursor),
            Escape: () => widen(this.nodes[0]),
        }));
    }
}
