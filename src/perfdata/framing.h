/*
 * Tells where records begin and end, and after damage where they begin again.
 *
 * The format has no checksums and no markers. While each record leads to another, all are taken on
 * trust. Where that chain breaks, the record before the break is examined, since the damage may
 * have begun inside it, and reading resumes only where several plausible records stand in a row.
 */
#ifndef PTSCOPE_PERFDATA_FRAMING_H
#define PTSCOPE_PERFDATA_FRAMING_H

#include "perfdata/reader.h"

static inline bool is_known_record_type(uint32_t type)
{
    return (type >= PERF_RECORD_MMAP && type <= PERF_RECORD_AUX_OUTPUT_HW_ID) ||
           (type >= PERF_RECORD_USER_TYPE_START && type <= PERF_RECORD_COMPRESSED2);
}

/*
 * Steps over a record and its payload. Returns false if that is impossible; `record` then has
 * `data` only if all that is missing is the end of the payload.
 */
bool framing_take(const struct perf_reader *reader, struct cursor *cursor,
                  struct perf_record *record);

/* Returns whether the bytes could start a record, even of a later perf. Too few bytes could. */
bool framing_has_header(const struct perf_reader *reader, struct cursor cursor);

/* Returns false for a record of an unknown type, unless it is small or a known one follows it. */
bool framing_is_believable(const struct perf_reader *reader, const struct perf_record *record,
                           struct cursor rest);

/* Returns whether it is a sample whose fields end a word or more before it does. */
bool framing_is_overlong_sample(const struct perf_file *file, struct perf_record record);

/* Checks a record that no other follows: its size must suit it, and no hole may begin inside it. */
bool framing_is_intact(const struct perf_reader *reader, const struct perf_record *record,
                       bool zeros_follow);

/* Returns the first position from `from` up to `limit` where records seem to start, or `limit`. */
size_t framing_resume(const struct perf_reader *reader, struct cursor range, size_t from,
                      size_t limit);

#endif
