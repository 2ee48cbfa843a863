/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "witness.h"

#include "channel.h"
#include "ir.h"

static struct {
    Addr addresses[TRACER_MAX_PAYLOAD / sizeof(Addr)];
    size_t count;
    bool last_is_running; /* so that starting it again, as REP does, is no new run */
} list;

static bool is_unfinished(Addr ip)
{
    return list.count && list.last_is_running && list.addresses[list.count - 1] == ip;
}

static void witness_start(Addr ip)
{
    if (is_unfinished(ip))
        return;
    if (list.count == ARRAY_SIZE(list.addresses))
        witness_send(VG_(gettid)());
    list.addresses[list.count++] = ip;
    list.last_is_running = true;
}

static void witness_finish(void)
{
    list.last_is_running = false;
}

void witness_instrument_start(IRSB *block, Addr ip)
{
    ir_call(block, NULL, witness_start, mkIRExprVec_1(ir_constant(ip)));
}

void witness_instrument_branch(IRSB *block)
{
    ir_call(block, NULL, witness_finish, mkIRExprVec_0());
}

void witness_interrupt(Addr ip)
{
    if (is_unfinished(ip))
        list.count--;
    witness_finish();
}

void witness_send(int32_t tid)
{
    size_t kept = list.count && list.last_is_running;
    size_t sent = list.count - kept;
    if (!sent)
        return;
    channel_send((struct tracer_message){.type = TRACER_INSTRUCTIONS, .tid = tid}, list.addresses,
                 sent * sizeof(Addr));
    list.addresses[0] = list.addresses[list.count - 1];
    list.count = kept;
}
