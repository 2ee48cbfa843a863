#include "base/optional.h"

#include <string.h>

const struct optional optional_parts[] = {OPTIONAL_PARTS{0}};

struct error *optional_missing(const char *name)
{
    const struct optional *part = optional_parts;
    while (part->name && strcmp(part->name, name) != 0)
        part++;
    return error_create("this ptscope was built without %s, which it needs for %s", name,
                        part->name ? part->purpose : "that");
}
