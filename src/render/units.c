#include "render/terminal.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/macros.h"

struct human human_duration(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1000;

    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct human human;
    snprintf(human.text, sizeof(human.text), "%.*f %s", decimals, value, units[unit]);
    return human;
}

struct human human_timestamp(uint64_t nanoseconds)
{
    struct human human;
    snprintf(human.text, sizeof(human.text), "%" PRIu64 ".%09" PRIu64, nanoseconds / 1000000000,
             nanoseconds % 1000000000);
    return human;
}

struct human human_count(uint64_t count)
{
    char digits[24];
    int left = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    struct human human = {{0}};
    char *out = human.text;
    for (const char *digit = digits; *digit; digit++) {
        *out++ = *digit;
        if (--left % 3 == 0 && left > 0)
            *out++ = ',';
    }
    return human;
}

struct human human_share(uint64_t part, uint64_t whole)
{
    if (whole == 0)
        return (struct human){"-"};
    double percent = 100 * (double)part / (double)whole;
    if (part > 0 && percent < 0.05)
        return (struct human){"<0.1%"};
    if (part < whole && percent >= 99.95)
        return (struct human){">99.9%"};

    struct human human;
    snprintf(human.text, sizeof(human.text), "%.1f%%", percent);
    return human;
}

void share_out(const double *parts, size_t count, unsigned whole, unsigned *shares)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += parts[i];
    /* Each share is the difference of two rounded running sums, so the errors cannot add up. */
    double so_far = 0;
    unsigned given = 0;
    for (size_t i = 0; i < count; i++) {
        so_far += parts[i];
        shares[i] = (sum > 0 ? (unsigned)(whole * (so_far / sum) + 0.5) : 0) - given;
        given += shares[i];
    }
}
