// What src/view/http writes. A position on the axis is in nanoseconds from the start of the
// trace or, if the trace has no timestamps, in instructions from the start of each thread.

export type TrackKind =
    'running' | 'switches' | 'thread' | 'frequency' | 'sleep' | 'pebs' | 'ptwrite' |
    'faults' | 'pauses' | 'snapshots' | 'gaps';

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

export interface Named {
    name: string;
    binary: string;
}

export interface TracedFunction extends Named {
    fn: number; // its index in the summary
    calls: number | null; // an inlined function has none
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

// `count` points fell together, of which this is the last. Lengths are summed over them.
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
    inlinedGrain: number; // likewise for inlined code; it is at least that of the calls
    lanes: LaneAnswer[];
}

// A call that the timeline can find again.
export type ExampleRow =
    [lane: number, end: number, duration: number, instructions: number, length: number];

// There are two buckets for each power of two. The example is the longest call of one.
export type Bucket = [index: number, count: number, ...example: ExampleRow];

export type Measure = 'time' | 'instructions';

export type Histograms = Record<Measure, Bucket[]>;

// `file` is an index of the files, or -1. For code of an inlined callee, `line` is that of the
// call, and `origin` names the callee and its own line. Only a conditional branch has more.
export type InstructionRow = [
    address: string, text: string, count: number, time: number, file: number, line: number,
    origin: string, taken?: number, target?: string, next?: string,
];

// An inlined function has a host for each function that it was inlined into. Any other is its own.
// `calls` has what each instruction's calls cost, and the function in which one spent most.
export interface Listing {
    files: {path: string, lines: [number: number, text: string | null][]}[];
    hosts: {name: string, instructions: InstructionRow[]}[];
    hostsLeftOut: number;
    calls: [address: string, instructions: number, time: number, fn: number, hasOthers: number][];
}

// One call, on an axis that begins with it and has none of the tracer's pauses.
export interface Drawing {
    call: ExampleRow;
    frames: [
        depth: number, fn: number, flags: number, instructions: number,
        begin: number, length: number,
    ][];
    faults: [begin: number, length: number, count: number][];
}

// The texts are those of `ptscope latency --compare`.
export interface Cause {
    sentence: string;
    evidence: string;
    fn?: number; // where to look in the source
    address?: string;
    example: Drawing | null;
}

// A function that cannot be timed has only a command and a refusal.
export interface Comparison {
    command: string;
    refusal?: string;
    calls?: number;
    preface?: string; // the verdict, unless the first cause is that
    causes?: Cause[];
    typical?: Drawing | null;
    slowest?: Drawing | null;
}

export type Sides = [before: number, after: number];

// The two flags tell whether its own code's change is beyond noise.
export interface DiffFunction extends Named {
    fate: '' | 'new' | 'vanished';
    instructionsChanged: boolean;
    timeChanged: boolean;
    calls: Sides;
    selfInstructions: Sides;
    totalInstructions: Sides;
    selfTime: Sides;
    totalTime: Sides;
}

// `caller` counts the rows from 1, and is 0 at the bottom of a stack. The last two are the parts
// of the change, with that of the callees, that lie in functions which changed beyond noise.
export type DiffStackRow = [
    caller: number, fn: number, calls: Sides, instructions: Sides, time: Sides,
    instructionsChange: number, timeChange: number,
];

// What `view --diff` has in place of a Summary. The function that changed most comes first.
export interface DiffSummary {
    titles: [before: string, after: string];
    gaps: Sides;
    hasTime: boolean;
    isModelled: boolean;
    verdict: string;
    functions: DiffFunction[];
    functionCount: number; // with those that were left out
    stacks: DiffStackRow[];
    flameThreshold: number;
}

// What a self-contained page holds. That of a diff has only its summary.
export interface Snapshot {
    summary: Summary | DiffSummary;
    window: WindowAnswer;
    histograms: Histograms[];
    omissions?: string;
}

// What it holds only if that was asked for, by function.
export interface Extras {
    comparisons: Record<number, Comparison | undefined>;
    listings?: Record<number, Listing | undefined>;
}
