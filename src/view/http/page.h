/* The page, which CMake makes of viewer/src. It holds its own style and script. */
#ifndef PTSCOPE_VIEW_HTTP_PAGE_H
#define PTSCOPE_VIEW_HTTP_PAGE_H

#include "view/model/overview.h"

enum {
    MAX_PAGE_SIZE = 8 << 20
};

/* The Content-Security-Policy that the server sends. */
extern const char page_policy[];

/* The page that asks the server. */
void page_write(struct text *out);

/*
 * A page that holds as much of the overview as MAX_PAGE_SIZE allows. It says what it lacks, and so
 * do the notes.
 */
MUST_USE struct error *page_write_snapshot(const struct overview *overview,
                                           const struct notes *notes, struct text *out);

#endif
