/* The account of a period: of the time that the timeline shows, in place of the whole trace. */
#ifndef PTSCOPE_VIEW_MODEL_PERIOD_H
#define PTSCOPE_VIEW_MODEL_PERIOD_H

#include "view/model/overview.h"

/*
 * Decodes that range of a trace with timestamps. It counts what `profile --time` does, but knows
 * the callers from before. Deinitialise the account after a failure too.
 * One thread at a time may call this.
 */
MUST_USE struct error *period_account(const struct overview *overview, struct time_range range,
                                      struct interruption interruption, struct account *account);

#endif
