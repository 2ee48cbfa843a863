/* Gathers a recording's AUXTRACE records and AUX samples into streams. */
#ifndef PTSCOPE_MACHINE_STREAM_SET_H
#define PTSCOPE_MACHINE_STREAM_SET_H

#include "base/vec.h"
#include "machine/recording.h"

struct stream_set {
    VEC(struct stream) streams;
    VEC(struct stream_buffer) buffers;
};

/* Needs the recording's PT fields and its records. Call stream_set_deinit() even after an error. */
MUST_USE struct error *stream_set_init(const struct recording *recording, struct stream_set *set);

void stream_set_deinit(struct stream_set *set);

#endif
