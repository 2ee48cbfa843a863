/* Numbers for people. Each comes back by value: printf("%s", human_duration(ns).text). */
#ifndef PTSCOPE_RENDER_UNITS_H
#define PTSCOPE_RENDER_UNITS_H

#include <stdint.h>

struct human {
    char text[32];
};

/* Gives three digits: "850 ns", "1.25 us", "31.0 ms", "120 s". */
struct human human_duration(uint64_t nanoseconds);

/* Gives the exact time, as --time and `script --ns` have it: "12.000345678". */
struct human human_timestamp(uint64_t nanoseconds);

/* Gives the exact count: "1,234,567". */
struct human human_count(uint64_t count);

/* Gives "12.5%", or "-" if the whole is 0. It never rounds to "0.0%" or "100.0%". */
struct human human_share(uint64_t part, uint64_t whole);

/* Returns the ending for a noun, as in "%s call%s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
