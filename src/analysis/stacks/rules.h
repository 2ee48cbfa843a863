/*
 * What a move does to a stack: the rules of docs/call-stacks.md.
 *
 * Afterwards the top frame is that of the function that the move went to, unless that is a stub.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RULES_H
#define PTSCOPE_ANALYSIS_STACKS_RULES_H

#include "analysis/stacks/moves.h"
#include "analysis/stacks/yard.h"

/* For the kinds before MOVE_ARRIVE. The stack must have a frame. */
void rules_follow(struct yard *yard, struct seat *seat, const struct move *move);

/* Follows a jump to a landing pad. False if no frame is in one of the calls that lead there. */
bool rules_catch(struct yard *yard, struct seat *seat, const struct move *move,
                 struct call_sites throwers);

/* Tracing ends. Returns where it should begin again, or 0. */
uint64_t rules_pause(struct yard *yard, struct seat *seat, const struct move *move);

/* The flow comes back from code that is not traced, which it left for `expected`. */
void rules_resume(struct yard *yard, struct seat *seat, const struct move *move, uint64_t expected);

/* The flow appears, and what led there is unknown. */
void rules_rejoin(struct yard *yard, struct seat *seat, const struct move *move);

/* The same where nothing is missing: the stack was restored as it stood just before. */
void rules_take_up(struct yard *yard, struct seat *seat, const struct move *move);

/* Nothing that the stack holds is of use any more. */
void rules_start_afresh(struct yard *yard, struct seat *seat, const struct move *move);

/* Whether the move goes where the top frame should return to. */
bool rules_expect(const struct seat *seat, const struct move *move);

#endif
