// The flame graph, with callers on top and the costliest callee on the left.

import {dispatchKey, find, showTooltip} from './dom.js';
import {formatExact, formatShare, formatTime, plural} from './format.js';
import {clamp} from './order.js';
import {ROW_HEIGHT, Surface} from './surface.js';

/** @import {Accounts} from './accounts.js' */
/** @import {Description} from './dom.js' */
/** @import {Store} from './store.js' */
/** @import {Trace} from './trace.js' */
/** @import {Account} from './types' */

/**
 * `fn` is -1 for the top, and for the threads of one name. `key` tells it from its siblings, in
 * every account of the trace.
 * @typedef {{key: number, depth: number, name: string, fn: number, calls: number,
 *            instructions: number, time: number, parent?: Node, children: Node[]}} Node
 * @typedef {{node: Node, left: number, right: number}} Box
 */

const NARROWEST = 0.5; // pixels
const TRUNK_SHARE = 0.95;

/**
 * @param {Trace} trace
 * @param {Account} account
 */
function buildNodes(trace, account) {
    /** @type {Node} */
    const top = {key: 0, depth: 0, name: 'all threads', fn: -1, calls: 0,
                 instructions: account.instructions, time: account.busyTime, children: []};
    const nodes = [top];
    const path = [top];
    const lanes = new Map(trace.summary.lanes.map(({name}, lane) => [name, lane]));
    for (const [depth, subject, calls, instructions, time] of account.flame) {
        const named = typeof subject === 'string'
            ? {name: subject, fn: -1, key: lanes.get(subject) ?? -1}
            : {name: trace.functionAt(subject).name, fn: subject, key: subject};
        const parent = path[depth];
        const node = {...named, depth: depth + 1, calls, instructions, time, parent, children: []};
        parent.children.push(node);
        nodes.push(path[depth + 1] = node);
    }
    return nodes;
}

/** @param {Node} node */
function keysDownTo(node) {
    const keys = [];
    for (let frame = node; frame.parent; frame = frame.parent)
        keys.push(frame.key);
    return keys.reverse();
}

export class FlameGraph {
    /** @type {Box[]} */
    #boxes = [];
    /** @type {Node | undefined} */
    #cursor;
    /** @type {Node[]} */
    #nodes = [];
    #seeksFork = false;
    #seeksRoot = false;

    /**
     * @param {Trace} trace
     * @param {Accounts} accounts
     * @param {Store} store
     */
    constructor(trace, accounts, store) {
        this.trace = trace;
        this.accounts = accounts;
        this.store = store;
        this.surface = new Surface(find('flame', HTMLElement), () => this.#paint());
        accounts.addEventListener('change', () => {
            this.#seeksFork = true;
            this.#build();
        });
        store.watch(['weight'], () => this.#build());
        store.watch(['root'], () => this.#seeksRoot = true);
        store.watch(['root', 'search', 'fn'], () => this.surface.invalidate());
        this.#bindInput();
    }

    #build() {
        const cursor = this.#cursor;
        this.#nodes = buildNodes(this.trace, this.accounts.current);
        for (const {children} of this.#nodes)
            children.sort((a, b) => this.#weight(b) - this.#weight(a));
        this.#cursor = cursor && this.#follow(keysDownTo(cursor));
        this.surface.invalidate();
    }

    /**
     * Follows a path of keys from the top, as far as the graph has those frames.
     * @param {number[]} keys
     */
    #follow(keys) {
        let [node] = this.#nodes;
        for (const key of keys) {
            const next = node.children.find((child) => child.key === key);
            if (!next)
                break;
            node = next;
        }
        return node;
    }

    get #root() {
        return this.#follow(this.store.view.root);
    }

    /** @param {Node} node */
    #weight(node) {
        const isTime = this.store.view.weight === 'time' && this.accounts.current.busyTime;
        return isTime ? node.time : node.instructions;
    }

    /** @param {Node} root */
    #layOut(root) {
        const {width} = this.surface;
        const pixelsPerUnit = width / this.#weight(root);
        const boxes = [{node: root, left: 0, right: width}];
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
        for (let node = root.parent; node; node = node.parent)
            boxes.push({node, left: 0, right: width});
        return boxes;
    }

    /**
     * In a short period, many callers may be common to all that ran. This scrolls past them.
     * @param {Node} root
     */
    #showFork(root) {
        let fork = root;
        const most = TRUNK_SHARE * this.#weight(root);
        while (fork.children[0] && this.#weight(fork.children[0]) > most)
            [fork] = fork.children;
        const {frame} = this.surface;
        const y = fork.depth * ROW_HEIGHT;
        frame.scrollTop = y > frame.clientHeight / 2 ? y - ROW_HEIGHT : 0;
        this.#seeksFork = false;
    }

    /**
     * Scrolls to the frame that has been widened, so that its callees are in sight below it.
     * @param {Node} root
     */
    #showRoot(root) {
        const {frame} = this.surface;
        const y = root.depth * ROW_HEIGHT;
        if (y < frame.scrollTop || y > frame.scrollTop + frame.clientHeight / 2)
            frame.scrollTop = y - ROW_HEIGHT;
        if (this.#cursor)
            this.#scrollTo(this.#cursor);
    }

    /** @param {Node} node */
    #scrollTo(node) {
        const {frame} = this.surface;
        const y = node.depth * ROW_HEIGHT;
        frame.scrollTop = clamp(frame.scrollTop, y + ROW_HEIGHT - frame.clientHeight, y);
    }

    #paint() {
        const {surface, trace, store: {view}} = this;
        if (!this.accounts.current.instructions) {
            this.#boxes = [];
            surface.setExtent(0);
            surface.write('muted', 'No traced code ran in this view.', 12, 20);
            return;
        }
        const root = this.#root;
        this.#boxes = this.#layOut(root);
        if (this.#seeksFork)
            this.#showFork(root);
        else if (this.#seeksRoot)
            this.#showRoot(root);
        this.#seeksRoot = false;
        for (const {node, left, right} of this.#boxes) {
            const y = node.depth * ROW_HEIGHT - surface.frame.scrollTop;
            if (y <= -ROW_HEIGHT || y >= surface.height)
                continue;
            const isLit = node.depth >= root.depth && trace.matches(view.search, node.fn);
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
        const {trace, accounts: {current}} = this;
        const {busyTime, flameThreshold, flameShortfall} = current;
        const share = formatShare(instructions, current.instructions);
        /** @type {[string, string][]} */
        const facts = [['Instructions', `${formatExact(instructions)} (${share})`]];
        if (busyTime)
            facts.push([trace.timeLabel, `${formatTime(time)} (${formatShare(time, busyTime)})`]);
        if (fn >= 0)
            facts.push(['Calls', formatExact(calls)], ['Binary', trace.functionAt(fn).binary]);
        const notes = [];
        if (instructions < 1000 * flameThreshold)
            notes.push(`Callees of under ${plural(flameThreshold, 'instruction')} are left out.`);
        if (flameShortfall && fn >= 0) {
            notes.push('There were too many stacks to keep, so this one may lack some calls, of ' +
                       `up to about ${plural(flameShortfall, 'instruction')} in all.`);
        }
        return {title: name, facts, notes};
    }

    /** @param {Node | undefined} node */
    #select(node) {
        if (!node)
            return;
        this.#cursor = node;
        if (node.fn >= 0)
            this.store.set({fn: node.fn, call: []});
        this.#scrollTo(node);
        this.surface.invalidate();
    }

    /**
     * Selects a frame and shows its numbers, since no pointer is there to do so.
     * @param {Node | undefined} node
     */
    #selectByKey(node) {
        this.#select(node);
        if (!this.#cursor)
            return;
        const {left, top} = this.surface.frame.getBoundingClientRect();
        const x = this.#boxes.find((box) => box.node === this.#cursor)?.left ?? 0;
        const y = (this.#cursor.depth + 0.5) * ROW_HEIGHT - this.surface.frame.scrollTop;
        showTooltip(this.#describe(this.#cursor), {clientX: left + x, clientY: top + y});
    }

    /** @param {number} step */
    #selectSibling(step) {
        const node = this.#cursor ?? this.#root;
        const siblings = node.depth > this.#root.depth && node.parent?.children || [node];
        this.#selectByKey(siblings[siblings.indexOf(node) + step]);
    }

    #bindInput() {
        const {canvas, frame} = this.surface;
        /** @param {Node | undefined} node */
        const widen = (node) => node && this.store.jump({root: keysDownTo(node)});
        canvas.addEventListener('pointermove', (event) => {
            const node = this.#nodeAt(event);
            canvas.style.cursor = node ? 'pointer' : '';
            showTooltip(node && this.#describe(node), event);
        });
        canvas.addEventListener('pointerleave', () => showTooltip(undefined));
        canvas.addEventListener('click', (event) => {
            const node = this.#nodeAt(event);
            if (node)
                this.store.prepareJump();
            this.#select(node);
            widen(node);
        });
        frame.addEventListener('blur', () => showTooltip(undefined));
        frame.addEventListener('keydown', (event) => dispatchKey(event, {
            ArrowUp: () => this.#selectByKey((this.#cursor ?? this.#root).parent),
            ArrowDown: () => this.#selectByKey((this.#cursor ?? this.#root).children[0]),
            ArrowLeft: () => this.#selectSibling(-1),
            ArrowRight: () => this.#selectSibling(1),
            Enter: () => widen(this.#cursor),
            Escape: () => widen(this.#nodes[0]),
        }));
    }
}
