#include "machine/sideband.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

enum {
    FILE_IDENTITY_SIZE = 24, /* a device and an inode, or a build id after its size */
    FILE_IDENTITY_OFFSET = 40,
    BUILD_ID_OFFSET = 4,
    /* The version is in bytes that the kernel leaves 0: before an id, or above a generation. */
    VERSION_OFFSET_WITH_ID = 2,
    VERSION_OFFSET_WITH_INODE = 22,
    X86_MAP_HUGETLB = 0x40000,
};

bool mmap_record_parse(const struct perf_record *record, struct mmap_record *map)
{
    if (record->type != PERF_RECORD_MMAP && record->type != PERF_RECORD_MMAP2)
        return false;

    struct cursor body = perf_record_body(record);
    *map = (struct mmap_record){
        .time = record->time,
        .is_executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA),
    };
    map->pid = (int32_t)cursor_u32(&body);
    map->tid = (int32_t)cursor_u32(&body);
    map->start = cursor_u64(&body);
    map->end = range_end(map->start, cursor_u64(&body));
    map->offset = cursor_u64(&body);
    if (record->type == PERF_RECORD_MMAP2) {
        const uint8_t *identity = cursor_bytes(&body, FILE_IDENTITY_SIZE);
        if (identity && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
            map->id.size = MIN(identity[0], (uint8_t)BUILD_ID_MAX_SIZE);
            memcpy(map->id.bytes, identity + BUILD_ID_OFFSET, map->id.size);
            map->version = (uint16_t)load_le(identity + VERSION_OFFSET_WITH_ID, sizeof(uint16_t));
        } else if (identity) {
            struct cursor fields = cursor_over(identity, FILE_IDENTITY_SIZE);
            uint32_t major = cursor_u32(&fields);
            map->identity.device = makedev(major, cursor_u32(&fields));
            map->identity.inode = cursor_u64(&fields);
            /* `perf inject --jit` gives every file that it writes the generation 1. */
            uint32_t generation = cursor_u32(&fields);
            map->identity.generation = generation == 1 ? 0 : generation;
            map->version =
                (uint16_t)load_le(identity + VERSION_OFFSET_WITH_INODE, sizeof(uint16_t));
        }
        map->is_executable = cursor_u32(&body) & PROT_EXEC;
        map->is_huge = cursor_u32(&body) & X86_MAP_HUGETLB;
    }
    map->path = cursor_string(&body);
    return !body.overrun;
}

void mmap_record_set_version(uint8_t *record, uint16_t version, const struct build_id *id)
{
    struct perf_event_header header;
    memcpy(&header, record, sizeof(header));
    uint8_t *identity = record + FILE_IDENTITY_OFFSET;
    if (id->size) {
        header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
        memcpy(record, &header, sizeof(header));
        memset(identity, 0, FILE_IDENTITY_SIZE);
        identity[0] = id->size;
        memcpy(identity + BUILD_ID_OFFSET, id->bytes, id->size);
    }
    bool has_id = header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
    memcpy(identity + (has_id ? VERSION_OFFSET_WITH_ID : VERSION_OFFSET_WITH_INODE), &version,
           sizeof(version));
}

struct perf_task task_record_parse(const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    struct perf_task task = {.pid = (int32_t)cursor_u32(&body)};
    task.parent_pid = (int32_t)cursor_u32(&body);
    task.tid = (int32_t)cursor_u32(&body);
    task.parent_tid = (int32_t)cursor_u32(&body);
    return task;
}
