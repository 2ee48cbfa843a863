#include "record/kernel/kernel.h"
#include "record/options.h"
#include "record/software/software.h"

struct error *record_run(struct record_request *request, struct record_result *result)
{
    *result = (struct record_result){0};
    return request->source == RECORD_SOURCE_SOFTWARE ? software_record(request, result)
                                                     : kernel_record(request, result);
}
