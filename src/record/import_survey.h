/* What the packets of a raw stream say about how it was recorded. */
#ifndef PTSCOPE_RECORD_IMPORT_SURVEY_H
#define PTSCOPE_RECORD_IMPORT_SURVEY_H

#include "base/file.h"
#include "record/import_maps.h"

struct import_survey {
    uint64_t config;       /* the PT_CONFIG_ bits whose packets appear, without the MTC period */
    bool starts_timed;     /* the first PSB has a TSC */
    uint64_t greatest_tsc; /* 0 if there is none */
    unsigned mtc_period;   /* the likeliest */
    bool is_mtc_period_sure;
    uint64_t first_ip; /* 0 if there is none */
    bool has_kernel_ip;
    bool has_mapped_ip;
};

void import_survey_take(const struct mapped_file *trace, const struct import_maps *maps,
                        struct import_survey *survey);

#endif
