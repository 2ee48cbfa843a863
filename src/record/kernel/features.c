#include "record/kernel/features.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "event/sysfs.h"

enum {
    ATTR_FEATURES = FEATURE_IDENTIFIER | FEATURE_SWITCHES | FEATURE_KSYMBOL | FEATURE_TEXT_POKE |
                    FEATURE_LOST_COUNT,
};

int perf_event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd)
{
    /* With E2BIG the kernel writes its own size into the attr. */
    struct perf_event_attr copy = *attr;
    /* A kernel without sample identifiers refuses PERF_FLAG_FD_CLOEXEC. */
    int fd = (int)syscall(SYS_perf_event_open, &copy, tid, cpu, group_fd, 0UL);
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

bool kernel_is_at_least(int major, int minor)
{
    struct utsname system;
    if (uname(&system) != 0)
        return true;
    char *dot;
    long our_major = strtol(system.release, &dot, 10);
    long our_minor = *dot ? strtol(dot + 1, NULL, 10) : 0;
    return our_major != major ? our_major > major : our_minor >= minor;
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, data) == 0 &&
           (data[CAP_TO_INDEX(capability)].effective >> capability % 32 & 1);
}

unsigned kernel_features_assume(void)
{
    int64_t paranoid = sysfs_number(PARANOID_PATH, 2);
    unsigned features = ATTR_FEATURES | FEATURE_AUX_OUTPUT_HW_ID;
    if (paranoid < 0 || has_capability(CAP_IPC_LOCK))
        features |= FEATURE_LOCKS_MEMORY;
    if (has_capability(CAP_SYS_ADMIN) || has_capability(CAP_PERFMON))
        paranoid = -1;
    if (paranoid < 2)
        features |= FEATURE_SEES_KERNEL;
    if (paranoid < 1)
        features |= FEATURE_SEES_CPUS;
    return features;
}

/* Returns 0 if an event with these features opens, and otherwise the errno. */
static int try_features(unsigned features)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_type = features & FEATURE_IDENTIFIER ? PERF_SAMPLE_IDENTIFIER : 0,
        .read_format = features & FEATURE_LOST_COUNT ? PERF_FORMAT_LOST : 0,
        .disabled = 1,
        .exclude_kernel = !(features & FEATURE_SEES_KERNEL),
        .context_switch = !!(features & FEATURE_SWITCHES),
        .ksymbol = !!(features & FEATURE_KSYMBOL),
        .bpf_event = !!(features & FEATURE_KSYMBOL),
        .text_poke = !!(features & FEATURE_TEXT_POKE),
    };
    int fd = features & FEATURE_SEES_CPUS ? perf_event_open(&attr, -1, sched_getcpu(), -1)
                                          : perf_event_open(&attr, 0, -1, -1);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

unsigned kernel_features_probe(void)
{
    unsigned probed = ATTR_FEATURES | FEATURE_SEES_KERNEL | FEATURE_SEES_CPUS;
    unsigned features = kernel_features_assume() | probed;
    /* Only a counter that is running shows this record, so the version has to tell. */
    if (!kernel_is_at_least(5, 16))
        features &= ~(unsigned)FEATURE_AUX_OUTPUT_HW_ID;

    /* Where nothing opens at all, the first real event will fail, and that says why. */
    if (try_features(probed) == 0 || try_features(0) != 0)
        return features;
    for (unsigned feature = 1; feature <= probed; feature <<= 1) {
        if ((probed & feature) && try_features(feature) != 0)
            features &= ~feature;
    }
    return features;
}
