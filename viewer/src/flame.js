// The flame graph, with callers on top and the costliest callee on the left.

import {dispatchKey, find, showTooltip} from './dom.js';
import {clamp} from './order.js';
import {ROW_HEIGHT, Surface} from './surface.js';

/** @import {Description} from './dom.js' */
/** @import {Matcher} from './search.js' */
/** @import {Store} from './store.js' */

/**
 * `fn` is -1 where a node is no function. `key` tells it from its siblings, also after its graph
 * has been built anew. `tint` is the name of its colour, unless that is to follow from its name.
 * @typedef {{key: number, depth: number, name: string, fn: number, weight: number, tint?: string,
 *            describe: () => Description, parent?: Node, children: Node[]}} Node
 * @typedef {{node: Node, left: number, right: number}} Box
 */

const NARROWEST = 0.5; // pixels
const TRUNK_SHARE = 0.95;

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
     * @param {Matcher} matcher
     * @param {Store} store
     */
    constructor(matcher, store) {
        this.matcher = matcher;
        this.store = store;
        this.surface = new Surface(find('flame', HTMLElement), () => this.#paint());
        store.watch(['root'], () => this.#seeksRoot = true);
        store.watch(['root', 'search', 'fn'], () => this.surface.invalidate());
        this.#bindInput();
    }

    /**
     * @param {Node[]} nodes the top one first
     * @param {boolean} [seeksFork] whether to scroll past the callers that all have in common
     */
    show(nodes, seeksFork = false) {
        const cursor = this.#cursor;
        this.#nodes = nodes;
        this.#seeksFork = seeksFork;
        for (const {children} of nodes)
            children.sort((a, b) => b.weight - a.weight);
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
            if (!next?.weight)
                break;
            node = next;
        }
        return node;
    }

    get #root() {
        return this.#follow(this.store.view.root);
    }

    /** @param {Node} root */
    #layOut(root) {
        const {width} = this.surface;
        const pixelsPerUnit = width / root.weight;
        const boxes = [{node: root, left: 0, right: width}];
        for (const box of boxes) {
            let {left} = box;
            for (const node of box.node.children) {
                const right = left + node.weight * pixelsPerUnit;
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
        const most = TRUNK_SHARE * root.weight;
        while (fork.children[0] && fork.children[0].weight > most)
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
        const {surface, matcher, store: {view}} = this;
        if (!this.#nodes[0].weight) {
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
            const isLit = node.depth >= root.depth && matcher.matches(view.search, node.fn);
            const tint = node.tint ?? surface.tint(node.name);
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
        showTooltip(this.#cursor.describe(), {clientX: left + x, clientY: top + y});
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
            showTooltip(node?.describe(), event);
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
