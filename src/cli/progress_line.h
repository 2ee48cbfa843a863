/* A line on a terminal's standard error that shows how far a long job has come. */
#ifndef PTSCOPE_CLI_PROGRESS_LINE_H
#define PTSCOPE_CLI_PROGRESS_LINE_H

#include <pthread.h>

#include "analysis/pass/pass.h"

/* It must not move. A job may be several equal parts, each of which reports from 0 to its total. */
struct progress_line {
    struct progress progress; /* to report to */
    struct notes notes;       /* like cli_notes, but erases the line first */
    size_t part;
    size_t part_count;
    pthread_mutex_t lock;
    uint64_t next_drawing;
    bool is_shown;
};

/* Nothing shows in the first second. */
void progress_line_init(struct progress_line *line);

void progress_line_erase(struct progress_line *line);

#endif
