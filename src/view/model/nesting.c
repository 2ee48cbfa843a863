/* Nests a window's calls, and puts the inlined frames between them. See inlined_runs.h. */
#include "view/model/inlined_runs.h"

/* A call that is open. */
struct host {
    size_t depth;
    const struct function *scope; /* That of the inlined frames that are open in it, or NULL. */
    bool has_spans;
    struct span last; /* The last run or call that was added to those frames. */
};

struct nester {
    const struct extent *extent;
    int shift;
    span_list frames;
    VEC(size_t) open; /* For each depth, an index of `frames`. */
    VEC(struct host) hosts;
};

static struct span *frame_at(const struct nester *nester, size_t depth)
{
    return &nester->frames.items[nester->open.items[depth]];
}

/* What a call did outside the window is not known, so its first and last frames may go on there. */
static void close_host(struct nester *nester)
{
    const struct host *host = &nester->hosts.items[--nester->hosts.count];
    struct instant end = frame_at(nester, host->depth)->end;
    for (size_t i = 1; host->scope && i <= host->scope->depth; i++) {
        struct span *frame = frame_at(nester, host->depth + i);
        if (end.time > nester->extent->to && instant_compare(frame->end, end) != 0)
            frame->flags |= SPAN_CUT;
    }
}

/* Returns the innermost call that is still open where a span begins, or NULL. */
static struct host *find_host(struct nester *nester, const struct span *span)
{
    for (; nester->hosts.count; close_host(nester)) {
        struct host *host = vec_last(&nester->hosts);
        const struct span *call = frame_at(nester, host->depth);
        if (call->lane == span->lane && instant_compare(call->end, span->begin) > 0)
            return host;
    }
    return NULL;
}

/* Returns how many inlined functions two scopes of one host have in common. */
static size_t common_depth(const struct function *a, const struct function *b)
{
    while (a != b) {
        if (a->depth >= b->depth)
            a = a->outer;
        else
            b = b->outer;
    }
    return a->depth;
}

/* A thread's time also passes where no instruction runs, as in a system call. */
static bool goes_on(const struct nester *nester, struct instant end, struct instant begin)
{
    uint64_t gap = begin.instructions - MIN(end.instructions, begin.instructions);
    return gap == 0 || (gap | (begin.time - MIN(end.time, begin.time))) >> nester->shift == 0;
}

/* This and the next two return false if memory ran out. */
static bool open_frame(struct nester *nester, struct span frame)
{
    frame.level = (int32_t)nester->open.count;
    return vec_push(&nester->open, nester->frames.count) && vec_push(&nester->frames, frame);
}

/* The time between two runs, as in a system call, belongs to the frames that hold both. */
static void add_wait(struct nester *nester, const struct host *host, const struct span *next)
{
    const struct span *last = &host->last;
    uint64_t time = last->start.time + last->length, paused = last->start.paused + last->paused;
    if (!(last->flags & next->flags & SPAN_INLINED) ||
        last->end.instructions != next->begin.instructions || next->start.time < time ||
        next->start.paused < paused)
        return;
    for (size_t depth = host->depth + 1; depth < nester->open.count; depth++) {
        frame_at(nester, depth)->length += next->start.time - time;
        frame_at(nester, depth)->paused += next->start.paused - paused;
    }
}

/* Leaves just the frames of a scope open in the host. Those that it lacks begin with the span. */
static bool open_scope(struct nester *nester, struct host *host, const struct function *scope,
                       const struct span *span)
{
    size_t shared = 0;
    if (scope && host->scope &&
        goes_on(nester, frame_at(nester, host->depth + 1)->end, span->begin))
        shared = common_depth(host->scope, scope);
    nester->open.count = host->depth + 1 + shared;
    add_wait(nester, host, span);
    host->last = *span;

    struct instant begin = frame_at(nester, host->depth)->begin;
    bool is_cut = !host->has_spans && begin.time < nester->extent->from &&
                  instant_compare(span->begin, begin) != 0;
    struct span frame = {.begin = span->begin,
                         .lane = span->lane,
                         .flags = SPAN_INLINED | (nester->shift ? SPAN_SAMPLED : 0) |
                                  (is_cut ? SPAN_CUT : 0)};
    host->scope = scope;
    host->has_spans = true;
    for (size_t depth = shared; scope && depth < scope->depth; depth++) {
        if (!open_frame(nester, frame))
            return false;
    }
    for (; scope && scope->depth > shared; scope = scope->outer)
        frame_at(nester, host->depth + scope->depth)->function = scope->source;
    return true;
}

static void extend_scope(struct nester *nester, const struct host *host, const struct span *span)
{
    for (size_t depth = host->depth + 1; depth < nester->open.count; depth++) {
        struct span *frame = frame_at(nester, depth);
        frame->end = instant_compare(frame->end, span->end) < 0 ? span->end : frame->end;
        frame->length += span->length;
        frame->paused += span->paused;
    }
}

static bool add_span(struct nester *nester, struct span span)
{
    bool is_run = span.flags & SPAN_INLINED;
    struct host *host = find_host(nester, &span);
    const struct span *call = host ? frame_at(nester, host->depth) : NULL;
    /* Only a faulty trace has calls that overlap. */
    if (call && instant_compare(call->end, span.end) < 0)
        span.end = call->end;
    const struct function *scope = is_run ? span.function : span.call_scope;
    scope = scope && call && scope->host == call->function ? scope : NULL;
    if (instant_compare(span.begin, span.end) >= 0 || (is_run && !scope))
        return true;

    if (!host)
        nester->open.count = 0;
    else if (open_scope(nester, host, scope, &span))
        extend_scope(nester, host, &span);
    else
        return false;
    return is_run || (vec_push(&nester->hosts, (struct host){.depth = nester->open.count}) &&
                      open_frame(nester, span));
}

struct error *spans_nest(span_list *calls, const span_list *runs, int shift,
                         const struct extent *extent)
{
    vec_for_each (run, runs)
        TRY_ALLOC(vec_push(calls, *run));
    spans_sort(calls);

    struct nester nester = {.extent = extent, .shift = shift};
    bool fits = true;
    vec_for_each (span, calls)
        fits = fits && add_span(&nester, *span);
    while (fits && nester.hosts.count)
        close_host(&nester);
    vec_deinit(&nester.open);
    vec_deinit(&nester.hosts);
    vec_deinit(calls);
    *calls = nester.frames;
    return fits ? NULL : error_no_memory();
}
