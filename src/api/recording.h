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

/* All but `inner`. Destroy it even if this fails. */
MUST_USE struct error *public_recording_create(const struct ptscope_open_options *options,
                                               struct ptscope_recording **recording);

/* After a failure, destroys the recording and leaves NULL. */
struct ptscope_error *public_recording_finish(struct error *error,
                                              struct ptscope_recording **recording);

#endif
