/* A public recording: the library's own, with all that it borrows and all that it has lent. */
#ifndef PTSCOPE_API_RECORDING_H
#define PTSCOPE_API_RECORDING_H

#include "api/spaces.h"
#include "config/pt_config.h"
#include "machine/recording.h"

struct ptscope_recording {
    struct recording *inner;
    struct notes notes;
    struct recording_options options;
    struct pt_settings settings;
    struct spaces spaces;
    struct arena copies; /* of the caller's strings and code */
};

/* Makes `inner` of its source, once all else is ready. */
typedef struct error *recording_opener(const void *source, struct ptscope_recording *recording);

/* Leaves `*recording` alone if it fails. */
MUST_USE struct error *public_recording_open(recording_opener *opener, const void *source,
                                             const struct ptscope_open_options *options,
                                             struct ptscope_recording **recording);

#endif
