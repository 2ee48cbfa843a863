#include "record/kernel/kernel.h"
#include "record/options.h"
#include "record/runtimes.h"
#include "record/software/software.h"

struct error *record_run(struct record_request *request, struct record_result *result)
{
    *result = (struct record_result){0};
    runtime_note_missing_maps(request);
    if (request->source != RECORD_SOURCE_SOFTWARE)
        return kernel_record(request, result);
#ifdef __x86_64__
    return software_record(request, result);
#else
    return error_create("the software source runs only on x86-64");
#endif
}
