/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "system_calls.h"

/* Valgrind's copy of the kernel's headers lacks this. */
enum {
    ERROR_TIMED_OUT = 110
};

bool system_call_is_brief(unsigned number)
{
    switch (number) {
    case __NR_brk:
    case __NR_clock_gettime:
    case __NR_fstat:
    case __NR_getpid:
    case __NR_getrusage:
    case __NR_gettid:
    case __NR_gettimeofday:
    case __NR_lseek:
    case __NR_madvise:
    case __NR_mmap:
    case __NR_mprotect:
    case __NR_munmap:
    case __NR_newfstatat:
    case __NR_pread64:
    case __NR_rt_sigaction:
    case __NR_rt_sigprocmask:
    case __NR_statx:
    case __NR_time:
        return true;
    default:
        return false;
    }
}

bool system_call_was_timed(unsigned number, SysRes result)
{
    switch (number) {
    case __NR_clock_nanosleep:
    case __NR_nanosleep:
        return true;
    case __NR_epoll_pwait:
    case __NR_epoll_wait:
    case __NR_poll:
    case __NR_ppoll:
    case __NR_pselect6:
    case __NR_select:
        return !sr_isError(result) && sr_Res(result) == 0;
    case __NR_rt_sigtimedwait:
    case __NR_semtimedop:
        return sr_isError(result) && sr_Err(result) == VKI_EAGAIN;
    default:
        return sr_isError(result) && sr_Err(result) == ERROR_TIMED_OUT;
    }
}
