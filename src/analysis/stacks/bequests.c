#include "analysis/stacks/bequests.h"

enum {
    MAX_WAITING_FRAMES = 1 << 18,
    INHERITED_FLAGS = FRAME_INTERRUPTS | FRAME_SPANS_GAP,
};

struct bequest {
    VEC(struct live_frame) frames; /* none once it has been claimed */
    uint64_t address;
    bool has_root;
};

void bequests_deinit(struct bequests *bequests)
{
    for (size_t i = 0; i < bequests->by_child.capacity; i++) {
        struct bequest *bequest = bequests->by_child.slots[i].value;
        if (bequest)
            vec_deinit(&bequest->frames);
    }
    map_deinit(&bequests->by_child);
    arena_deinit(&bequests->arena);
}

bool bequests_add(struct bequests *bequests, uint64_t child, const struct stack *stack,
                  uint64_t address)
{
    if (map_get(&bequests->by_child, child) ||
        bequests->frame_count + stack->frames.count > MAX_WAITING_FRAMES)
        return true;
    struct bequest *bequest =
        map_get_or_add(&bequests->by_child, child, &bequests->arena, sizeof(*bequest));
    if (!bequest)
        return false;

    bequest->address = address;
    bequest->has_root = stack->root;
    vec_for_each (live, &stack->frames) {
        if (!vec_push(&bequest->frames, *live))
            return false;
        bequests->frame_count++;
    }
    return true;
}

static void push_copy(struct ledger *ledger, struct stack *stack, const struct live_frame *like)
{
    struct frame frame = {like->frame.function, .return_address = like->frame.return_address,
                          .flags =
                              FRAME_FOUND | FRAME_COPIED | (like->frame.flags & INHERITED_FLAGS)};
    stack_push(ledger, stack, frame, like->exit);
    if (!ledger->failed)
        stack_top(stack)->landing = like->landing;
}

bool bequests_claim(struct bequests *bequests, struct yard *yard, const struct seat *seat,
                    uint64_t address)
{
    struct bequest *bequest = map_get(&bequests->by_child, seat->thread->key);
    if (!bequest)
        return false;
    bool fits = bequest->frames.count && bequest->address == address;
    if (fits) {
        yard_restart_stack(yard, seat->stack, bequest->has_root);
        vec_for_each (like, &bequest->frames)
            push_copy(yard->ledger, seat->stack, like);
    }
    bequests->frame_count -= bequest->frames.count;
    vec_deinit(&bequest->frames);
    return fits;
}
