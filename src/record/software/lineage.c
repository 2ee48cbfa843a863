#include "record/software/lineage.h"

#include <stdlib.h>

struct lineage *lineage_create(struct lineage *parent)
{
    struct lineage *lineage = malloc(sizeof(*lineage));
    if (lineage)
        *lineage = (struct lineage){.parent = lineage_share(parent), .references = 1};
    return lineage;
}

struct lineage *lineage_share(struct lineage *lineage)
{
    if (lineage)
        lineage->references++;
    return lineage;
}

void lineage_release(struct lineage *lineage)
{
    while (lineage && --lineage->references == 0) {
        struct lineage *parent = lineage->parent;
        text_deinit(&lineage->records);
        free(lineage);
        lineage = parent;
    }
}

void lineage_take_records(struct lineage *lineage, struct text *out)
{
    for (; lineage; lineage = lineage->parent) {
        text_add(out, lineage->records.data, lineage->records.size);
        out->failed |= lineage->records.failed;
        text_deinit(&lineage->records);
    }
}
