// SPDX-License-Identifier: GPL-2.0-only
#include <asm/tsc.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "pmus.h"

unsigned long copy_aux_address, report_id_address;
module_param(copy_aux_address, ulong, 0);
module_param(report_id_address, ulong, 0);

static int give_up_tsc(const char *value, const struct kernel_param *parameter)
{
    mark_tsc_unstable("a test asks for it");
    return 0;
}

module_param_call(gives_up_tsc, give_up_tsc, NULL, NULL, 0200);

static long feed(struct file *file, unsigned command, unsigned long argument)
{
    struct feed_round round;
    unsigned long flags;
    bool is_traced;

    if (command != FEED_ROUND || copy_from_user(&round, (void __user *)argument, sizeof(round)))
        return -EINVAL;
    local_irq_save(flags);
    is_traced = pt_pmu_take_round(&round);
    local_irq_restore(flags);
    return is_traced;
}

static const struct file_operations operations = {.owner = THIS_MODULE, .unlocked_ioctl = feed};

static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR, .name = FEED_NAME, .fops = &operations, .mode = 0666};

/* The module cannot be unloaded, and a guest in which it fails to load is given up. */
static int __init load(void)
{
    if (!copy_aux_address || !report_id_address)
        return -EINVAL;
    return perf_pmu_register(&core_pmu, "cpu", PERF_TYPE_RAW)
               ?: perf_pmu_register(&pt_pmu, "intel_pt", -1) ?: misc_register(&device);
}

module_init(load);
MODULE_DESCRIPTION("PMUs that stand in for Intel PT and PEBS in ptscope's tests");
MODULE_LICENSE("GPL");
