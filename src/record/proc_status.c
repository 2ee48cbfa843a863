#include "record/proc_status.h"

#include <stdio.h>
#include <stdlib.h>

#include "event/sysfs.h"

const char *procfs_status(int tid, const char *field, struct text *status)
{
    char start[64];
    snprintf(start, sizeof(start), "\n%s:", field);
    char *line = sysfs_read(status, "/proc/%d/status", tid) ? strstr(status->data, start) : NULL;
    if (!line)
        return "";
    line += strlen(start);
    line[strcspn(line, "\n")] = '\0';
    return line + strspn(line, "\t ");
}

long procfs_number(int tid, const char *field, int index, long missing)
{
    struct text status = {0};
    const char *rest = procfs_status(tid, field, &status);
    long number = missing;
    for (int i = 0; index < 0 || i <= index; i++) {
        char *end;
        long next = strtol(rest, &end, 10);
        if (end == rest)
            break;
        rest = end;
        number = index < 0 || i == index ? next : missing;
    }
    text_deinit(&status);
    return number;
}

int procfs_own_id(int tid)
{
    return (int)procfs_number(tid, "NSpid", -1, tid);
}
