/*
 * What was there before recording began, read from /proc and put as the records that the kernel
 * would have written. A task that ends meanwhile is left out.
 */
#ifndef PTSCOPE_RECORD_KERNEL_CENSUS_H
#define PTSCOPE_RECORD_KERNEL_CENSUS_H

#include "perfdata/build.h"
#include "record/request.h"

/* Appends the threads of a process. */
MUST_USE struct error *census_threads(int pid, int_list *threads);

/* The process that a thread belongs to; 0 if the thread has ended. */
int census_process_of(int tid);

/* Parses a line of /proc/PID/maps. The map's path points into it. */
bool census_parse_map(char *line, struct perf_mmap *map);

/* Where a task has mapped the code, or 0. */
uint64_t census_find_code(int tid, const struct code_range *code);

/*
 * The kernel applies a filter to the first mapping of a running task that it touches, even if that
 * holds no code. Returns the least offset from the range's on at which it touches none before code.
 */
uint64_t census_filter_floor(int tid, const struct code_range *code);

/* The names and maps of some threads and their processes; of all if there are none. */
MUST_USE struct error *census_tasks(const int_list *threads, const struct perf_event *first,
                                    bool with_data_maps, struct text *records);

void census_name(int pid, int tid, const struct perf_event *first, struct text *records);

/* The maps of the kernel and its modules. False if their addresses are hidden from this user. */
bool census_kernel(const struct perf_event *first, struct text *records);

#endif
