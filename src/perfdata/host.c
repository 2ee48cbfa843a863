#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "perfdata/description.h"

enum cpu_key {
    CPU_VENDOR,
    CPU_FAMILY,
    CPU_MODEL,
    CPU_STEPPING,
    CPU_NAME,
    CPU_KEY_COUNT,
};

static const char *const cpu_keys[] = {"vendor_id", "cpu family", "model", "stepping",
                                       "model name"};

/* Lines read "KEY<tabs>: VALUE", and an empty one ends the first CPU. */
static void read_first_cpu(char values[CPU_KEY_COUNT][PERF_HOST_STRING_SIZE])
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 1) {
        char *value = strstr(line, ": ");
        if (!value)
            continue;
        value += strlen(": ");
        value[strcspn(value, "\n")] = '\0';
        line[strcspn(line, "\t:")] = '\0';
        for (size_t key = 0; key < CPU_KEY_COUNT; key++) {
            if (strcmp(line, cpu_keys[key]) == 0)
                snprintf(values[key], PERF_HOST_STRING_SIZE, "%s", value);
        }
    }
    free(line);
    fclose(file);
}

void perf_host_describe(struct perf_host *host)
{
    *host = (struct perf_host){
        .cpus_available = (uint32_t)sysconf(_SC_NPROCESSORS_CONF),
        .cpus_online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
    };

    struct utsname system;
    if (uname(&system) == 0) {
        snprintf(host->name, sizeof(host->name), "%s", system.nodename);
        snprintf(host->os_release, sizeof(host->os_release), "%s", system.release);
        snprintf(host->arch, sizeof(host->arch), "%s", system.machine);
    }

    char cpu[CPU_KEY_COUNT][PERF_HOST_STRING_SIZE] = {0};
    read_first_cpu(cpu);
    memcpy(host->cpu_description, cpu[CPU_NAME], sizeof(host->cpu_description));
    if (cpu[CPU_VENDOR][0]) {
        snprintf(host->cpuid, sizeof(host->cpuid), "%.16s,%.16s,%.16s,%.16s", cpu[CPU_VENDOR],
                 cpu[CPU_FAMILY], cpu[CPU_MODEL], cpu[CPU_STEPPING]);
    }
}
