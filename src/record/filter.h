/*
 * Finds the code that --filter and --snapshot-at name.
 *
 *     filter    = ("filter" | "stop" | "tracestop") place ["/" (place | SIZE)] ["@" FILE]
 *     place     = SYMBOL ["#" (N | "g")] | ADDRESS | "*"
 *
 * A symbol without a file is the kernel's if the kernel is traced and has it, and otherwise that of
 * the program that is recorded.
 */
#ifndef PTSCOPE_RECORD_FILTER_H
#define PTSCOPE_RECORD_FILTER_H

#include "record/request.h"

/* False for any other kind of --filter, which is for a tracepoint. */
bool is_address_filter(const char *text);

/* Adds filters, which commas or spaces separate, to the request. */
MUST_USE struct error *address_filters_add(const char *text, struct record_request *request);

/* Gives the request and its PT event the text of all the filters, as the kernel takes it. */
MUST_USE struct error *address_filters_describe(struct record_request *request);

/* Sets `snapshot.points` from "place [@ FILE]". */
MUST_USE struct error *snapshot_point_find(const char *text, struct record_request *request);

#endif
