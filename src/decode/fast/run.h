/*
 * The fast path takes short TNT and TIP packets through code that has run before, with the timing
 * packets between them. It stops before anything else, and leaves the decoder just as the core
 * would have left it. `intel-pt.fast-paths = false` turns it off, and the tests compare the two.
 *
 * run.c sets the limits of a run, and loop.c has its main loop. That takes packets whole, by the
 * paths of path.h, or else block by block, by the moves of moves.h. date_packet.c then works out
 * what a new time changes. Where there are CYC packets, cyc_loop.c takes them in the rounds of
 * round.h. finish.c takes the packets in which a periodic sample is due.
 *
 * To hand back between two packets, a loop only stops. Inside a packet, it also enters the phase
 * that the core would be in. fast_run() then copies the fast state into the decoder.
 */
#ifndef PTSCOPE_DECODE_FAST_RUN_H
#define PTSCOPE_DECODE_FAST_RUN_H

#include "decode/core/state.h"

/*
 * Runs a decoder that is settled, or only waits for a new time to show. Returns true if its limit
 * of instructions may be all that stopped it, so that it is worth calling again, and false if the
 * core must go next.
 */
bool fast_run(struct decoder *decoder);

#endif
