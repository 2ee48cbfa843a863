/*
 * The records of a process that was started during a recording of snapshots. They are held back
 * until a snapshot has some of its trace, or of a descendant's, which inherits its maps. So a
 * server that forks for each request does not fill the disk between snapshots.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_LINEAGE_H
#define PTSCOPE_RECORD_SOFTWARE_LINEAGE_H

#include "base/text.h"

struct lineage {
    struct lineage *parent; /* NULL if the parent's records are not held back */
    size_t references;      /* by its threads and its children */
    struct text records;
};

/* NULL if there is no memory. The caller has its one reference. */
struct lineage *lineage_create(struct lineage *parent);

/* These take NULL too. */
struct lineage *lineage_share(struct lineage *lineage);
void lineage_release(struct lineage *lineage);

/* Moves its records and those of its ancestors to the end of `out`. */
void lineage_take_records(struct lineage *lineage, struct text *out);

#endif
