/* Numbers for people. Each comes back by value: printf("%s", human_duration(ns).text). */
#ifndef PTSCOPE_RENDER_UNITS_H
#define PTSCOPE_RENDER_UNITS_H

#include <stdint.h>

struct human {
    char text[32];
};

/* Three digits: "850 ns", "1.25 us", "31.0 ms", "120 s". */
struct human human_duration(uint64_t nanoseconds);

/* Exact, as --time and `script --ns` have it: "12.000345678". */
struct human human_timestamp(uint64_t nanoseconds);

/* Exact: "1,234,567". */
struct human human_count(uint64_t count);

/* "12.5%". Only nothing is "0.0%" and only all is "100.0%". "-" if the whole is 0. */
struct human human_share(uint64_t part, uint64_t whole);

/* For "%s call%s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
