/* The tracer and Zydis, linked into one image that can be copied to any address of a process. */
#ifndef PTSCOPE_RECORD_SOFTWARE_TRACER_IMAGE_H
#define PTSCOPE_RECORD_SOFTWARE_TRACER_IMAGE_H

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

/* All zeros is empty. Offsets are from the start of the image. */
struct tracer_image {
    struct text bytes;      /* whole pages: the tracer's, and then those of Zydis */
    VEC(uint64_t) pointers; /* the words that hold an offset, and must come to hold an address */
    uint64_t library;       /* where Zydis starts */
    uint64_t entry;
};

/* Finds both files. Deinitialise the image even if this fails. */
MUST_USE struct error *tracer_image_load(struct tracer_image *image);

/* Appends the bytes as they must be at the address. */
void tracer_image_place(const struct tracer_image *image, uint64_t address, struct text *out);

void tracer_image_deinit(struct tracer_image *image);

#endif
