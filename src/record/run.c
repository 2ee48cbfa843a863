#include "record/options.h"
#include "record/software/software.h"

struct error *record_run(const struct record_request *request, struct record_result *result)
{
    *result = (struct record_result){0};
    if (request->source == RECORD_SOURCE_SOFTWARE)
        return software_record(request, result);
    return error_create("this build cannot record through the kernel");
}
