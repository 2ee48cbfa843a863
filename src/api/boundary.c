#include "api/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* No public struct will ever be this large, so a larger size means that the caller forgot it. */
enum {
    LARGEST_STRUCT = 4096
};

const char *ptscope_version(void)
{
    return PTSCOPE_VERSION;
}

const char *ptscope_error_message(const struct ptscope_error *error)
{
    return error ? error_message((const struct error *)error) : "";
}

int ptscope_error_errno(const struct ptscope_error *error)
{
    return error ? error_errno((const struct error *)error) : 0;
}

void ptscope_error_destroy(struct ptscope_error *error)
{
    error_destroy((struct error *)error);
}

/* Returns the size that a struct starts with, or 0 if that cannot be a struct's. */
static size_t size_of(const void *sized)
{
    size_t size = *(const size_t *)sized;
    return size >= sizeof(size) && size <= LARGEST_STRUCT ? size : 0;
}

struct error *sized_take(const char *name, const void *theirs, void *ours, size_t size)
{
    memset(ours, 0, size);
    if (!theirs)
        return NULL;
    size_t their_size = size_of(theirs);
    if (!their_size)
        return error_numbered(EINVAL, "the size of struct %s is not set", name);
    for (size_t i = size; i < their_size; i++) {
        if (((const char *)theirs)[i])
            return error_numbered(ENOTSUP, "struct %s sets a field of a later version", name);
    }
    memcpy(ours, theirs, MIN(size, their_size));
    return NULL;
}

bool sized_give(const void *ours, size_t size, void *theirs)
{
    size_t their_size = theirs ? size_of(theirs) : 0;
    if (!their_size)
        return false;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, MIN(size, their_size));
    *(size_t *)theirs = their_size;
    return true;
}

struct error *null_argument(const char *name)
{
    return error_numbered(EINVAL, "the argument '%s' is NULL", name);
}

struct error *check_flags(const char *name, uint32_t flags, uint32_t known)
{
    if (!(flags & ~known))
        return NULL;
    return error_numbered(ENOTSUP, "%s has the bits %#" PRIx32 " of a later version", name,
                          flags & ~known);
}
