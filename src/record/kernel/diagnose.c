#include "record/kernel/features.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "event/sysfs.h"
#include "perfdata/pt_info.h"

static struct error *diagnose_permission(const struct event *event, int tid, int cause)
{
    if (tid > 0 && kill(tid, 0) != 0 && errno == EPERM)
        return error_create("task %d belongs to another user; run as that user or as root", tid);

    if ((event->attr.sample_type & PERF_SAMPLE_REGS_INTR) && sysfs_shows_lockdown())
        return error_create("the kernel's lockdown forbids sampling registers; leave out -I");

    int64_t level = sysfs_number(PARANOID_PATH, 2);
    int needed = 2;
    const char *what = "recording";
    if (event->attr.type == PERF_TYPE_TRACEPOINT) {
        needed = -1;
        what = "a tracepoint's data";
    } else if (tid < 0) {
        needed = 0;
        what = "recording whole CPUs";
    } else if (!event->attr.exclude_kernel) {
        needed = 1;
        what = "recording the kernel";
    }
    if (level <= needed) {
        return error_from_errno(cause, "perf_event_paranoid allows it, so a container's seccomp "
                                       "profile or a security module must be made to as well");
    }
    return error_create("%s is not permitted, as perf_event_paranoid is %" PRId64
                        "; run as root or "
                        "with %s, or run 'sysctl kernel.perf_event_paranoid=%d'",
                        what, level, level > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON", needed);
}

/* Returns the likeliest reason for EINVAL or EOPNOTSUPP. The rarest features are tried first. */
static const char *unsupported_feature(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr_aux_action(attr))
        return "aux-action needs Linux 6.13 and a CPU that can pause its trace; leave it out";
    if (attr->aux_output) {
        return "this CPU or kernel cannot write PEBS records into the trace, which takes Linux 5.4 "
               "and an Atom CPU from Tremont on that is not hybrid; leave out aux-output, or use "
               "--source=software";
    }
    if (attr->aux_sample_size)
        return "AUX samples need Linux 5.5; use snapshots (-S) instead";
    if (event->is_pt && !(attr->config & PT_CONFIG_BRANCH) &&
        (attr->config & PT_CONFIG_PASS_THROUGH))
        return "this CPU cannot trace without branches; leave out branch=0";
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return "this event or CPU has no branch stack (LBR); leave out -b, -j and lbr";
    if (attr->type == PERF_TYPE_BREAKPOINT) {
        return "x86 watches 1, 2, 4 or 8 aligned bytes, for w or rw but not r alone, and a "
               "kernel address only for root";
    }
    if (attr->precise_ip && event_is_hardware(event))
        return "this CPU cannot sample it so precisely; use fewer p's, a lower precise=, or :P";
    if (attr->sample_regs_intr >> 32 || attr->sample_regs_user >> 32)
        return "XMM registers need -I and a precise event on a recent CPU";
    if ((attr->sample_type & PERF_SAMPLE_READ) && attr->inherit)
        return "before Linux 6.12, :S cannot follow new threads; add --no-inherit";
    return "its PMU cannot sample, or not with these terms, or not in this group";
}

struct error *diagnose_open(const struct event *event, int tid, int cause)
{
    const char *reason;
    switch (cause) {
    case EACCES:
    case EPERM:
        return error_wrap(diagnose_permission(event, tid, cause), "cannot open %s", event->name);
    case EBUSY:
        reason = event->is_pt ? "the PMU is busy: only one tracer can use Intel PT at a time, and "
                                "not beside LBR (-b); stop the other perf, ptscope or debugger"
                              : "the PMU is busy: another event has it to itself, as Intel PT has "
                                "LBR; stop the other profiler, or leave out -b";
        break;
    case ENOENT:
    case ENODEV:
    case ENXIO:
        reason = event_is_hardware(event)
                     ? "this CPU, or this virtual machine, has no counter for it; see 'ptscope "
                       "list', or sample time with -e cpu-clock"
                     : "this kernel has no such event; see 'ptscope list'";
        break;
    case ENOSPC:
        reason = "there are no more debug registers or counters; use fewer such events";
        break;
    case EMFILE:
        reason = "each event takes a descriptor for each CPU and thread; raise 'ulimit -n'";
        break;
    case EOVERFLOW:
        reason = "its call graph is deeper than kernel.perf_event_max_stack; lower max-stack";
        break;
    case ENOSYS:
        reason = access(PARANOID_PATH, F_OK) == 0
                     ? "the kernel has perf events, but a sandbox hides them, or it cannot copy "
                       "stacks; the software source needs neither"
                     : "this kernel was built without CONFIG_PERF_EVENTS; the software source "
                       "needs none";
        break;
    case EINVAL:
    case EOPNOTSUPP:
    case E2BIG:
        reason = unsupported_feature(event);
        break;
    default:
        return error_from_errno(cause, "cannot open %s", event->name);
    }
    return error_create("cannot open %s: %s", event->name, reason);
}

struct error *diagnose_map(uint64_t size, int cause)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (cause != EPERM) {
        return error_from_errno(cause, "cannot map %" PRIu64 " KiB of buffers; try a smaller -m",
                                size >> 10);
    }
    return error_create("the buffers need %" PRIu64 " KiB of locked memory, but this user may lock "
                        "%" PRId64 " KiB for each CPU (kernel.perf_event_mlock_kb) and %" PRIu64
                        " more ('ulimit -l'); raise one of them, or lower -m",
                        size >> 10, sysfs_number(MLOCK_PATH, 0), (uint64_t)limit.rlim_cur >> 10);
}
