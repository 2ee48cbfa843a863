/* Follows every stack in order of time, and folds its calls into trees. */
#include "analysis/calls/calls_question.h"

#include "base/order.h"

/* What is open on one stack. Its frames below the outermost call that is wanted have no nodes. */
struct stack_state {
    VEC(struct open_node) open;
    struct folded_tree tree;
    bool is_listed;
    uint32_t root;
    uint32_t first_root;         /* The one that its frames had before any caller was found. */
    const int32_t *awaited;      /* The level of a wanted call that is yet to be found, or NULL. */
    struct traced_thread thread; /* A copy of the last that began a tree on it. */
};

/*
 * A trace may begin inside a wanted call, which is found only when a callee returns to it. What ran
 * before is then gone, so another pass follows that stack from its start.
 */
struct late_calls {
    struct map levels; /* Maps a first root to the level of its outermost such call. */
    struct arena arena;
};

struct follower {
    struct calls_question *question;
    struct late_calls *late;
    bool awaits_late;
    enum name_fit least_fit;
    enum name_fit best_fit; /* That of the functions whose calls have been seen. */
    bool is_mixed;          /* Some of those fit worse. */
    struct map stacks;
    VEC(struct stack_state *) listed; /* Those that have a tree to hand in at the end. */
    struct stack_state *shown;
    const struct function *last_watched;
    struct arena arena;
};

static struct cost total_of(const struct folded_tree *tree)
{
    return tree->nodes.items[tree->nodes.items[0].first_callee].total;
}

static int compare_threads(const void *first, const void *second)
{
    const struct folded_tree *a = first;
    const struct folded_tree *b = second;
    return traced_thread_compare(&a->thread, &b->thread)
               ?: COMPARE(cost_clock(a->begin), cost_clock(b->begin))
               ?: COMPARE(a->thread.index, b->thread.index);
}

/* Keeps a finished call if it is among the slowest so far. The tree is empty afterwards. */
static bool offer_call(struct calls_question *question, struct folded_tree *tree)
{
    struct folded_tree *trees = question->trees.items;
    size_t count = question->trees.count;
    uint64_t length = calls_length(question, total_of(tree));
    size_t place = PARTITION_POINT(i, count, calls_length(question, total_of(&trees[i])) >= length);
    if (place == question->options.slowest) {
        tree->nodes.count = 0;
        map_deinit(&tree->latest);
        return true;
    }
    if (count == question->options.slowest)
        folded_tree_deinit(&trees[count = --question->trees.count]);
    if (!vec_reserve(&question->trees, 1))
        return false;
    trees = question->trees.items;
    memmove(trees + place + 1, trees + place, (count - place) * sizeof(*trees));
    trees[place] = *tree;
    question->trees.count++;
    *tree = (struct folded_tree){0};
    return true;
}

static bool begin_tree(struct follower *follower, struct stack_state *stack,
                       const struct call_event *event)
{
    if (!stack->is_listed && !vec_push(&follower->listed, stack))
        return false;
    stack->is_listed = true;
    if (stack->tree.nodes.count)
        return true;
    if (!stack->thread.name || stack->thread.key != event->thread->key) {
        stack->thread = *event->thread;
        stack->thread.name =
            arena_strndup(&follower->question->arena, event->thread->name, SIZE_MAX);
    }
    stack->tree.begin = event->frame->begin;
    stack->tree.thread = stack->thread;
    /* The stacks are numbered in the same order in every run. */
    stack->tree.thread.index = event->stack;
    return stack->thread.name;
}

static void note_fit(struct follower *follower, const struct function *function)
{
    if (function == follower->last_watched)
        return;
    follower->last_watched = function;
    enum name_fit fit = function_fit(function, follower->question->options.name);
    follower->is_mixed |= follower->best_fit != FIT_NONE && fit != follower->best_fit;
    follower->best_fit = MAX(follower->best_fit, fit);
}

/* Closes the innermost open node at an event. */
static bool close_node(struct follower *follower, struct stack_state *stack,
                       const struct call_event *event, uint32_t flags)
{
    struct calls_question *question = follower->question;
    struct open_node open = stack->open.items[--stack->open.count];
    struct folded_call *node = &stack->tree.nodes.items[open.node];
    node->flags |= flags & (FRAME_SPANS_GAP | FRAME_UNFINISHED | FRAME_UNWOUND);
    if (!open.is_nested) {
        struct cost cost = cost_minus(event->at, open.begin);
        /* No call is timed across a gap, so it has only the time that was seen. */
        cost.time = flags & FRAME_SPANS_GAP ? cost.busy : cost.time;
        node->total = cost_plus(node->total, cost);
        node->longest = MAX(node->longest, calls_length(question, cost));
    }
    return stack->open.count || stack->awaited || !question->options.slowest ||
           offer_call(question, &stack->tree);
}

static bool is_open_at(const struct stack_state *stack, size_t from_top, int32_t level)
{
    return stack->open.count > from_top &&
           stack->open.items[stack->open.count - 1 - from_top].level == level;
}

/* Closes the nodes of a level: that of the call, and that of any tail call that it has made. */
static bool close_level(struct follower *follower, struct stack_state *stack,
                        const struct call_event *event)
{
    while (is_open_at(stack, 0, event->frame->level)) {
        if (!close_node(follower, stack, event, event->frame->flags))
            return false;
    }
    return true;
}

static bool leave(struct follower *follower, struct stack_state *stack,
                  const struct call_event *event)
{
    if (!stack->open.count)
        return true;
    if (!(event->frame->flags & FRAME_REPLACED))
        return close_level(follower, stack, event);
    /* The tail calls of a chain all lie under its first function, so they cannot pile up. */
    return !is_open_at(stack, 1, event->frame->level) ||
           close_node(follower, stack, event, event->frame->flags);
}

/* Whether the frame ends the call that it replaces, in place of being a callee of that. */
static bool ends_replaced(const struct stack_state *stack, const struct frame *frame)
{
    if (!is_open_at(stack, 0, frame->level))
        return false;
    const struct function *replaced =
        stack->tree.nodes.items[vec_last(&stack->open)->node].function;
    return function_binds(replaced, frame->function) || replaced->host == frame->function ||
           (frame->function->is_watched && replaced->is_watched && !(frame->flags & FRAME_FOUND));
}

/* Whether the frame only goes on with the open call, after a stay in code that it has inlined. */
static bool resumes_host(const struct stack_state *stack, const struct frame *frame)
{
    return frame->flags & FRAME_COPIED && is_open_at(stack, 0, frame->level) &&
           stack->tree.nodes.items[vec_last(&stack->open)->node].function == frame->function;
}

static bool note_late_call(struct late_calls *late, uint32_t first_root, const struct frame *frame)
{
    int32_t *level = map_get_or_add(&late->levels, first_root, &late->arena, sizeof(*level));
    if (level)
        *level = frame->level;
    return level;
}

/* A stack starts afresh in each snapshot, and a caller found there did not make earlier calls. */
static void follow_root(struct follower *follower, struct stack_state *stack,
                        const struct call_event *event)
{
    uint32_t root = event->inner_root ?: event->root;
    if (root != stack->root) {
        stack->first_root = root;
        stack->awaited = follower->awaits_late ? map_get(&follower->late->levels, root) : NULL;
        if (stack->awaited || !follower->question->options.name)
            folded_tree_seal(&stack->tree);
    }
    stack->root = event->root;
}

static bool enter(struct follower *follower, struct stack_state *stack,
                  const struct call_event *event)
{
    struct calls_question *question = follower->question;
    const struct frame *frame = event->frame;
    if (unlikely(ends_replaced(stack, frame)) && !close_level(follower, stack, event))
        return false;
    if (unlikely(resumes_host(stack, frame)))
        return true;
    follow_root(follower, stack, event);
    bool finds_caller =
        frame->flags & FRAME_BACKDATED && (!question->options.name || stack->awaited);
    if (finds_caller && stack->awaited && *stack->awaited == frame->level)
        stack->awaited = NULL;
    if (!stack->open.count) {
        bool is_named = question->options.name && !stack->awaited;
        if (is_named && !frame->function->is_watched)
            return true;
        if (is_named)
            note_fit(follower, frame->function);
        if (is_named && frame->flags & FRAME_BACKDATED && !follower->awaits_late &&
            !note_late_call(follower->late, stack->first_root, frame))
            return false;
        question->call_count += !stack->awaited;
        if (!begin_tree(follower, stack, event))
            return false;
    }
    if (stack->open.count > question->options.depth)
        return true;

    struct open_node open;
    const struct open_node *caller = stack->open.count ? vec_last(&stack->open) : NULL;
    if (!(finds_caller ? folded_tree_add_caller(&stack->tree, frame->function, &open)
                       : folded_tree_enter(&stack->tree, caller, frame->function, &open)))
        return false;
    struct folded_call *node = &stack->tree.nodes.items[open.node];
    node->flags |= frame->flags & FRAME_FOUND;
    node->is_tail_call = caller && caller->level == frame->level && !frame->function->host;
    open.level = frame->level;
    open.begin = frame->begin;
    return vec_push(&stack->open, open);
}

static struct error *take_event(void *context, unsigned worker, const struct call_event *event)
{
    (void)worker;
    struct follower *follower = context;
    if (event->kind == CALL_SHOW) {
        follower->shown = map_get_or_add(&follower->stacks, event->stack, &follower->arena,
                                         sizeof(struct stack_state));
        TRY_ALLOC(follower->shown);
    } else if (event->kind == CALL_ENTER) {
        TRY_ALLOC(enter(follower, follower->shown, event));
    } else if (event->kind == CALL_LEAVE) {
        TRY_ALLOC(leave(follower, follower->shown, event));
    }
    return NULL;
}

static bool is_wanted(const void *context, const struct function *function)
{
    const struct follower *follower = context;
    return function_fit(function, follower->question->options.name) >= follower->least_fit;
}

static void drop_trees(struct calls_question *question)
{
    vec_for_each (tree, &question->trees)
        folded_tree_deinit(tree);
    vec_deinit(&question->trees);
    question->call_count = 0;
}

static struct error *collect_trees(struct follower *follower)
{
    struct calls_question *question = follower->question;
    vec_for_each (stack, &follower->listed) {
        if (!(*stack)->tree.nodes.count)
            continue;
        TRY_ALLOC(vec_push(&question->trees, (*stack)->tree));
        (*stack)->tree = (struct folded_tree){0};
    }
    vec_for_each (tree, &question->trees)
        TRY_ALLOC(folded_tree_settle(tree));
    if (!question->options.slowest)
        vec_sort(&question->trees, compare_threads);
    return NULL;
}

static void follower_deinit(struct follower *follower)
{
    vec_for_each (stack, &follower->listed) {
        vec_deinit(&(*stack)->open);
        folded_tree_deinit(&(*stack)->tree);
    }
    vec_deinit(&follower->listed);
    map_deinit(&follower->stacks);
    arena_deinit(&follower->arena);
}

static struct error *follow(struct follower *follower, const struct recording *recording,
                            const struct pass_options *options, struct pass_totals *totals)
{
    drop_trees(follower->question);
    *totals = (struct pass_totals){0};
    struct visitor visitor = {follower, .event = take_event, .in_order = true};
    function_table_watch(options->functions, follower->question->options.name ? is_wanted : NULL,
                         follower);
    struct error *error = pass_run(recording, options, &visitor, totals) ?: collect_trees(follower);
    function_table_watch(options->functions, NULL, NULL);
    follower_deinit(follower);
    return error;
}

static bool shows_found_call(const struct calls_question *question)
{
    vec_for_each (tree, &question->trees) {
        const struct folded_call *nodes = tree->nodes.items;
        for (uint32_t call = nodes[0].first_callee; call; call = nodes[call].next) {
            if (nodes[call].flags & FRAME_FOUND)
                return true;
        }
    }
    return false;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct calls_question *question = state;
    question->has_time = recording_is_timed(recording);
    /* As in `latency`, each stay in an inlined copy of the function is a call of it. */
    function_table_follow_inlined(options->functions, question->options.name);
    struct late_calls late = {0};
    struct follower follower = {question, &late, .least_fit = FIT_LOOSE};
    struct error *error = follow(&follower, recording, options, totals);

    /* Which functions run is not known beforehand, and the exact fits are the ones meant. */
    if (!error && follower.is_mixed) {
        map_deinit(&late.levels);
        follower = (struct follower){question, &late, .least_fit = FIT_EXACT};
        error = follow(&follower, recording, options, totals);
    }
    if (!error && late.levels.count && shows_found_call(question)) {
        follower = (struct follower){question, &late, .awaits_late = true,
                                     .least_fit = follower.least_fit};
        error = follow(&follower, recording, options, totals);
    }
    map_deinit(&late.levels);
    arena_deinit(&late.arena);
    return error;
}

static void destroy(void *state)
{
    drop_trees(state);
    arena_deinit(&((struct calls_question *)state)->arena);
}

const struct question_ops calls_question_ops = {
    .size = sizeof(struct calls_question),
    .destroy = destroy,
    .visit = visit,
};
