// What src/view/http writes. A position on the axis is in nanoseconds from the start of the
// trace or, if the trace has no timestamps, in instructions from the start of each thread.

export type TrackKind =
    'running' | 'switches' | 'thread' | 'frequency' | 'sleep' | 'pebs' | 'ptwrite' | 'gaps';

export interface Lane {
    name: string;
    pid?: number; // a CPU has none
    tid?: number;
    instructions: number;
    begin: number; // it has nothing outside these
    end: number;
    depth: number; // of its deepest stack
    tracks: TrackKind[];
}

export interface TracedFunction {
    fn: number; // its index in the summary
    name: string;
    binary: string;
    calls: number;
    selfInstructions: number;
    totalInstructions: number;
    selfTime: number;
    totalTime: number;
}

// In preorder. `subject` is a function's index, or else a name: at depth 0, that of some threads.
export type FlameRow =
    [depth: number, subject: number | string, calls: number, instructions: number, time: number];

// What the whole trace cost, or a period of it.
export interface Account {
    instructions: number;
    busyTime: number; // of all threads, in traced code
    functions: TracedFunction[];
    flame: FlameRow[];
    flameThreshold: number; // the stacks with fewer instructions are left out
    flameShortfall: number; // the others may each lack about so many
}

// An index past the end of its functions is one that was left out.
export interface Summary extends Account {
    title: string;
    isTimed: boolean;
    isModelled: boolean;
    origin: string; // the recording's clock at position 0, in seconds
    length: number;
    gaps: number;
    missing: {path: string, kind: 'file' | 'changed' | 'kernel' | 'generated'}[]; // binaries
    lanes: Lane[];
}

export interface Progress {
    progress: number; // from 0 to 1
}

// `tick` and `duration` are as recorded. The two shifts, in thousandths, are for drawing only.
export type CallRow = [
    depth: number, fn: number, flags: number, instructions: number,
    tick: number, duration: number, beginShift: number, endShift: number,
    length: number, paused: number,
];

// `count` points fell together, of which this is the last.
export type PointRow = [tick: number, shift: number, count: number, value: number | string];

export interface LaneAnswer {
    lane: number;
    calls: CallRow[]; // callers first, and in order
    tracks: Partial<Record<TrackKind, PointRow[]>>;
}

export interface WindowAnswer {
    from: number;
    to: number;
    grain: number; // a call that is shorter may be missing
    lanes: LaneAnswer[];
}

// There are two buckets for each power of two. The last five describe its longest call.
export type Bucket = [
    index: number, count: number, lane: number, end: number, duration: number, instructions: number,
    length: number,
];

export type Measure = 'time' | 'instructions';

export type Histograms = Record<Measure, Bucket[]>;

// What a self-contained page holds.
export interface Snapshot {
    summary: Summary;
    window: WindowAnswer;
    histograms: Histograms[];
    omissions: string;
}
