/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* How the workload tells the module what a processor would have traced of it. */
#ifndef PTSCOPE_TESTS_KERNEL_FEED_H
#define PTSCOPE_TESTS_KERNEL_FEED_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define FEED_NAME "pt_feed"

/* A round is the code that runs from `start` to the system call that reports it. */
struct feed_round {
    __u64 start;
    __u32 outcomes; /* those of its 32 conditional branches; the first is in the top bit */
    __u32 ratio;    /* of the core's clock to the bus clock */
};

/* It returns 1 if all of the round is in a trace, and otherwise 0. */
#define FEED_ROUND _IOW('p', 1, struct feed_round)

#endif
