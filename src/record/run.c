#include "record/options.h"

struct error *record_run(const struct record_request *request, struct record_result *result)
{
    *result = (struct record_result){0};
    return error_create("this build has no %s source",
                        request->source == RECORD_SOURCE_SOFTWARE ? "software" : "kernel");
}
