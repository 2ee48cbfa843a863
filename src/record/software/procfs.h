/* What the software source reads about a task in /proc. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROCFS_H
#define PTSCOPE_RECORD_SOFTWARE_PROCFS_H

#include <stdbool.h>
#include <stdint.h>

#include "record/proc_status.h"

enum {
    TASK_NAME_SIZE = 16
};

void procfs_name(int tid, char name[TASK_NAME_SIZE]);

/* Whether the task is gone, or is a zombie. */
bool procfs_has_ended(int tid);

/* Whether job control has stopped it. */
bool procfs_is_stopped(int tid);

struct procfs_wait {
    uint64_t number; /* of the system call */
    uint64_t arguments[6];
    uint64_t stack_pointer;
    uint64_t address; /* after the instruction; 0 if the thread is not waiting in one */
};

struct procfs_wait procfs_wait_of(int tid);

/*
 * The id of a new thread of `pid`, or of a new child of its thread `tid`, given the id that it has
 * in its own PID namespace. It returns that one if it finds no other.
 */
int procfs_find_task(int pid, int tid, bool is_process, int own_id);

#endif
