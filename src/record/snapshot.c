#include "record/snapshot.h"

#include <inttypes.h>

#include "render/terminal.h"

void snapshot_tell_of_call(const struct record_request *request, uint64_t number, int32_t tid,
                           uint64_t nanoseconds, uint64_t needed_size)
{
    notes_add(request->notes, "snapshot %" PRIu64 ": %s took %s in thread %d", number,
              request->snapshot.function, human_duration(nanoseconds).text, tid);
    uint64_t mebibytes = 1;
    while (mebibytes << 20 < needed_size)
        mebibytes *= 2;
    if (needed_size) {
        notes_add(request->notes,
                  "snapshot %" PRIu64 " lacks the start of that call, which did not fit in the "
                  "ring; record with -m ,%" PRIu64 "M",
                  number, mebibytes);
    }
}
