/*
 * Joins the spans of a window's pass with the overview's.
 *
 * The window lies between two lines of the overview's grid of times. Calls that cross a line come
 * from the overview, which saw their callers, their starts and their ends. The rest come from the
 * window. Its pass counted each thread's instructions from 0, so one call that both have says
 * what must be added to its counts.
 */
#ifndef PTSCOPE_VIEW_MODEL_STITCH_H
#define PTSCOPE_VIEW_MODEL_STITCH_H

#include "view/model/sketcher.h"

/* `window` is the settled sketch of the extent. Its spans are left in no order. */
MUST_USE struct error *stitch(const struct sketch *whole, const struct extent *extent,
                              struct sketch *window);

#endif
