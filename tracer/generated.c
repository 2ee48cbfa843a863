/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "generated.h"

#include "channel.h"
#include "clock.h"
#include "memory.h"
#include "threads.h"

enum origin {
    ORIGIN_NONE, /* the byte has not run */
    ORIGIN_FILE,
    ORIGIN_SAVED,
};

/* What a decoder takes the bytes of one page to be. It starts like a VgHashNode. */
struct known_page {
    struct known_page *next;
    UWord address;
    uint8_t bytes[VKI_PAGE_SIZE];
    uint8_t origins[VKI_PAGE_SIZE];
};

static VgHashTable *pages;

struct comparison {
    bool overlaps; /* some of the bytes have been saved before */
    bool differs;  /* some have changed since they last ran */
};

static struct comparison compare_with_known(Addr start, size_t size)
{
    struct comparison result = {0};
    for (Addr address = start; address < start + size; address++) {
        const struct known_page *page = VG_(HT_lookup)(pages, VG_PGROUNDDN(address));
        size_t at = address % VKI_PAGE_SIZE;
        if (page && page->origins[at] != ORIGIN_NONE) {
            result.overlaps |= page->origins[at] == ORIGIN_SAVED;
            result.differs |= page->bytes[at] != *program_memory(address);
        }
    }
    return result;
}

static void remember(Addr start, size_t size, enum origin origin)
{
    for (Addr address = start; address < start + size; address++) {
        struct known_page *page = VG_(HT_lookup)(pages, VG_PGROUNDDN(address));
        if (!page) {
            page = VG_(calloc)("ptscope.known_page", 1, sizeof(*page));
            page->address = VG_PGROUNDDN(address);
            VG_(HT_add_node)(pages, page);
        }
        page->bytes[address % VKI_PAGE_SIZE] = *program_memory(address);
        page->origins[address % VKI_PAGE_SIZE] = (uint8_t)origin;
    }
}

void generated_save(Addr start, size_t size)
{
    if (!size || memory_is_stable(start, size))
        return;
    struct comparison known = compare_with_known(start, size);
    bool is_in_file = !known.overlaps && memory_equals_file(start, size);
    /* If the old bytes came back, their blocks would pass their checks and run unannounced. */
    if (known.differs)
        VG_(discard_translations)(start, size, "ptscope");
    remember(start, size, is_in_file ? ORIGIN_FILE : ORIGIN_SAVED);
    if (is_in_file)
        return;

    threads_interrupt();
    channel_send(
        (struct tracer_message){.type = TRACER_CODE, .time = clock_stamp(), .address = start},
        program_memory(start), size);
}

void generated_forget(void)
{
    VG_(HT_ResetIter)(pages);
    for (const struct known_page *page; (page = VG_(HT_Next)(pages));)
        VG_(discard_translations)(page->address, VKI_PAGE_SIZE, "ptscope");
}

void generated_init(void)
{
    pages = VG_(HT_construct)("ptscope.known_pages");
}
