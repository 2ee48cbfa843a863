/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "memory.h"

#include "channel.h"
#include "clock.h"
#include "filters.h"

enum {
    COMPARISON_SIZE = 1024
};

/* Sets of addresses. */
static RangeMap *stable;
static RangeMap *announced_code;

static bool next_mapping_is_shared;

static void mark(RangeMap *set, Addr start, size_t size, bool value)
{
    if (size)
        VG_(bindRangeMap)(set, start, start + size - 1, value);
}

/* Whether all of the range has that value. */
static bool is_all(const RangeMap *set, Addr start, size_t size, bool value)
{
    UWord first;
    UWord last;
    UWord found;
    VG_(lookupRangeMap)(&first, &last, &found, set, start);
    return found == value && last >= start + size - 1;
}

/* The name that still leads to the segment's file, or NULL. */
static const char *reachable_path(const NSegment *segment)
{
    const char *path = VG_(am_get_filename)(segment);
    struct vg_stat status;
    if (!path || sr_isError(VG_(stat)(path, &status)))
        return NULL;
    return status.ino == segment->ino && VKI_S_ISREG(status.mode) ? path : NULL;
}

/* A page of the tracer's own is lent to the program. What runs there is saved as generated code. */
static bool is_tracers(const NSegment *segment)
{
    const NSegment *own = VG_(am_find_nsegment)((Addr)&is_tracers);
    return segment->dev == own->dev && segment->ino == own->ino;
}

static void announce(const NSegment *segment, Addr start, size_t size)
{
    const char *path = is_tracers(segment) ? NULL : VG_(am_get_filename)(segment);
    struct tracer_map map = {
        .start = start,
        .size = size,
        .offset = path ? (uint64_t)segment->offset + (start - segment->start) : start,
        .device = path ? segment->dev : 0,
        .inode = path ? segment->ino : 0,
        .protection = (segment->hasR ? VKI_PROT_READ : 0U) | (segment->hasW ? VKI_PROT_WRITE : 0U) |
                      (segment->hasX ? VKI_PROT_EXEC : 0U),
        .is_shared = next_mapping_is_shared,
    };
    if (path && segment->hasX)
        filters_place(&map, path);
    channel_send((struct tracer_message){.type = TRACER_MAP, .time = clock_stamp(), .map = map},
                 path, path ? VG_(strlen)(path) : 0);
}

static void for_each_segment(Addr start, size_t size,
                             void (*visit)(const NSegment *segment, Addr start, size_t size))
{
    for (Addr end = start + size; start < end;) {
        const NSegment *segment = VG_(am_find_nsegment)(start);
        if (!segment)
            return;
        Addr piece_end = MIN(end, segment->end + 1);
        visit(segment, start, piece_end - start);
        start = piece_end;
    }
}

static void add_piece(const NSegment *segment, Addr start, size_t size)
{
    if (segment->kind == SkFileC && !segment->hasW && !next_mapping_is_shared &&
        !is_tracers(segment) && reachable_path(segment))
        mark(stable, start, size, true);
    if (segment->hasX)
        mark(announced_code, start, size, true);
    if ((segment->hasX || settings->announces_data_maps) && !is_tracers(segment))
        announce(segment, start, size);
}

static void on_unmap(Addr start, SizeT size)
{
    mark(stable, start, size, false);
    mark(announced_code, start, size, false);
    filters_unplace(start, size);
}

static void on_map(Addr start, SizeT size, Bool readable, Bool writable, Bool executable,
                   ULong debug_info)
{
    (void)readable, (void)writable, (void)executable, (void)debug_info;
    on_unmap(start, size);
    for_each_segment(start, size, add_piece);
}

static void on_move(Addr from, Addr to, SizeT size)
{
    bool was_stable = memory_is_stable(from, size);
    on_unmap(to, size);
    for_each_segment(to, size, add_piece);
    mark(stable, to, size, was_stable);
}

static void on_protect(Addr start, SizeT size, Bool readable, Bool writable, Bool executable)
{
    (void)readable;
    if (!size)
        return;
    bool loses_stability = writable && !is_all(stable, start, size, false);
    bool becomes_code = executable && !is_all(announced_code, start, size, true);
    if (loses_stability)
        mark(stable, start, size, false);
    mark(announced_code, start, size, executable);
    if (becomes_code)
        for_each_segment(start, size, announce);
    /* Its blocks must now check themselves, or be saved again on top of the new mapping. */
    if (loses_stability || becomes_code)
        VG_(discard_translations)(start, size, "ptscope");
}

void memory_init(void)
{
    stable = VG_(newRangeMap)(VG_(malloc), "ptscope.stable", VG_(free), false);
    announced_code = VG_(newRangeMap)(VG_(malloc), "ptscope.announced", VG_(free), false);
    VG_(track_new_mem_startup)(on_map);
    VG_(track_new_mem_mmap)(on_map);
    VG_(track_copy_mem_remap)(on_move);
    VG_(track_change_mem_mprotect)(on_protect);
    VG_(track_die_mem_munmap)(on_unmap);
}

bool memory_is_stable(Addr start, size_t size)
{
    return is_all(stable, start, MAX(size, 1), true);
}

bool memory_equals_file(Addr start, size_t size)
{
    uint8_t bytes[COMPARISON_SIZE];
    const NSegment *segment = VG_(am_find_nsegment)(start);
    if (!segment || segment->kind != SkFileC || start + size - 1 > segment->end ||
        size > sizeof(bytes) || is_tracers(segment))
        return false;
    const char *path = reachable_path(segment);
    int fd = path ? VG_(fd_open)(path, VKI_O_RDONLY, 0) : -1;
    if (fd < 0)
        return false;
    long offset = segment->offset + (long)(start - segment->start);
    long got = system_call(__NR_pread64, fd, (long)bytes, (long)size, offset);
    VG_(close)(fd);
    return got == (long)size && VG_(memcmp)(bytes, program_memory(start), size) == 0;
}

void memory_expect_mapping(UWord flags)
{
    next_mapping_is_shared = flags & VKI_MAP_SHARED;
}
