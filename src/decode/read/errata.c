/* Which CPUs have which errata. */
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"
#include "decode/read/reader.h"

#define CPU INTEL_CPU

enum {
    MAX_MODELS = 16
};

static const struct {
    unsigned errata;
    unsigned short cpus[MAX_MODELS];
} affected[] = {
    /* Broadwell */
    {ERRATUM_BDM64, {CPU(6, 61), CPU(6, 71), CPU(6, 79), CPU(6, 86)}},
    /* Skylake, Kaby Lake and Comet Lake clients */
    {ERRATUM_SKD007 | ERRATUM_SKD010 | ERRATUM_SKD022,
     {CPU(6, 78), CPU(6, 94), CPU(6, 142), CPU(6, 158), CPU(6, 165), CPU(6, 166)}},
    /* Cannon Lake to Rocket Lake clients */
    {ERRATUM_SKD022,
     {CPU(6, 102), CPU(6, 125), CPU(6, 126), CPU(6, 140), CPU(6, 141), CPU(6, 167), CPU(6, 168)}},
    /* Hybrid clients, from Alder Lake on */
    {ERRATUM_SKD022 | ERRATUM_APL11,
     {CPU(6, 151), CPU(6, 154), CPU(6, 170), CPU(6, 172), CPU(6, 181), CPU(6, 183), CPU(6, 186),
      CPU(6, 189), CPU(6, 191), CPU(6, 197), CPU(6, 198), CPU(6, 204), CPU(6, 213), CPU(18, 1),
      CPU(18, 3)}},
    /* Servers, from Skylake on */
    {ERRATUM_SKD022 | ERRATUM_SKZ84,
     {CPU(6, 85), CPU(6, 106), CPU(6, 108), CPU(6, 143), CPU(6, 173), CPU(6, 174), CPU(6, 207),
      CPU(19, 1)}},
    /* Apollo Lake, then Denverton, then the later Atoms */
    {ERRATUM_APL11 | ERRATUM_APL12 | ERRATUM_NEXT_IP_IN_FUP, {CPU(6, 92)}},
    {ERRATUM_APL11 | ERRATUM_APL12, {CPU(6, 95)}},
    {ERRATUM_APL11,
     {CPU(6, 122), CPU(6, 134), CPU(6, 150), CPU(6, 156), CPU(6, 175), CPU(6, 182), CPU(6, 221)}},
};

unsigned intel_cpu_of(const char *cpuid)
{
    static const char vendor[] = "GenuineIntel,";
    if (!cpuid || !has_prefix(cpuid, vendor))
        return 0;
    char *end;
    unsigned long family = strtoul(cpuid + strlen(vendor), &end, 10);
    unsigned long model = *end == ',' ? strtoul(end + 1, NULL, 10) : 0;
    return family <= 0xff && model <= 0xff ? (unsigned)INTEL_CPU(family, model) : 0;
}

unsigned errata_of_cpu(unsigned cpu)
{
    for (size_t i = 0; cpu && i < ARRAY_SIZE(affected); i++) {
        for (size_t j = 0; j < MAX_MODELS; j++) {
            if (affected[i].cpus[j] == cpu)
                return affected[i].errata;
        }
    }
    return 0;
}
