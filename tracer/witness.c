/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "witness.h"

#include "channel.h"
#include "ir.h"

static struct {
    Addr addresses[TRACER_MAX_PAYLOAD / sizeof(Addr)];
    size_t count;
    bool last_may_repeat; /* it is not a branch to itself, so starting it again is no new run */
} list;

static bool is_unfinished(Addr ip)
{
    return list.count && list.last_may_repeat && list.addresses[list.count - 1] == ip;
}

static void witness_start(Addr ip, UWord may_repeat)
{
    if (is_unfinished(ip))
        return;
    if (list.count == ARRAY_SIZE(list.addresses))
        witness_send(VG_(gettid)());
    list.addresses[list.count++] = ip;
    list.last_may_repeat = may_repeat;
}

void witness_instrument(IRSB *block, const struct instruction *instruction)
{
    bool may_repeat =
        instruction->target != instruction->address && instruction->branch != BRANCH_TO_KERNEL;
    ir_call(block, NULL, witness_start,
            mkIRExprVec_2(ir_constant(instruction->address), ir_constant(may_repeat)));
}

void witness_interrupt(Addr ip)
{
    if (is_unfinished(ip))
        list.count--;
    list.last_may_repeat = false;
}

void witness_send(int32_t tid)
{
    size_t kept = list.count && list.last_may_repeat;
    size_t sent = list.count - kept;
    if (!sent)
        return;
    channel_send((struct tracer_message){.type = TRACER_INSTRUCTIONS, .tid = tid}, list.addresses,
                 sent * sizeof(Addr));
    list.addresses[0] = list.addresses[list.count - 1];
    list.count = kept;
}
