/* Threads and processes that begin, run another program, and end. */
#ifndef PTSCOPE_TRACER_TASKS_H
#define PTSCOPE_TRACER_TASKS_H

#include "thread.h"

/* Makes the fork, vfork, clone or clone3 in the context, and returns the parent's result. */
long task_clone(struct thread *parent);

/* stub_clone calls this in the child, on the child's own stack. */
_Noreturn void task_begin(struct thread *thread);

_Noreturn void task_exit(struct thread *thread);

/* Has the recorder stand by to put the tracer into the new program, or returns why it cannot. */
enum software_obstacle task_prepare_exec(struct thread *thread);

/* Tells the recorder that there will be no new program. */
void task_fail_exec(struct thread *thread);

#endif
