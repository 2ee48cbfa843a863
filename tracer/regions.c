#include "regions.h"

#include <sys/mman.h>

#define MIB (1ULL << 20)
#define GIB (1ULL << 30)

/* A region holds its hot code, its cold code, and then the list of its blocks. */
#define HOT_SIZE (20 * MIB)
#define COLD_SIZE (10 * MIB)
#define REGION_SIZE (32 * MIB)

/* The rest of each part is for the edges and pads that its blocks will need. */
#define BLOCKS_HOT_SIZE (9 * MIB)
#define BLOCKS_COLD_SIZE (6 * MIB)
#define MOST_BLOCKS ((REGION_SIZE - HOT_SIZE - COLD_SIZE) / sizeof(struct block *))

enum {
    MOST_REGIONS = 256
};

static struct region regions[MOST_REGIONS];
static _Atomic size_t region_count;

static bool has_room(const struct region *region, uint64_t hot_size, uint64_t cold_size)
{
    return region->out.hot + EMIT_MOST_BYTES <= region->start + hot_size &&
           region->out.cold + EMIT_MOST_BYTES <= region->start + HOT_SIZE + cold_size;
}

bool region_has_room(const struct region *region)
{
    return has_room(region, HOT_SIZE, COLD_SIZE);
}

/* Data in the lowest 2 GiB can be reached from anywhere, by its absolute address. */
static bool is_near(const uint8_t *start, uint64_t address)
{
    return address < 2 * GIB || address - (uint64_t)start + GIB < 2 * GIB;
}

/* Above a program lies its heap, so a region goes below, and leaves room for other mappings. */
static uint8_t *map_near(uint64_t address)
{
    const int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    uint8_t *anywhere = memory_map(0, REGION_SIZE, protection);
    if (!anywhere || is_near(anywhere, address))
        return anywhere;
    for (uint64_t distance = GIB / 4; distance < GIB - 2 * MIB; distance += REGION_SIZE) {
        uint8_t *near = memory_map((address - distance) & -(2 * MIB), REGION_SIZE, protection);
        if (near) {
            memory_unmap(anywhere, REGION_SIZE);
            return near;
        }
    }
    return anywhere;
}

/* A region serves the code that it was made for, even if it could not be put near. */
static uint64_t purposes[MOST_REGIONS];

struct region *regions_choose(uint64_t address)
{
    for (size_t i = region_count; i-- > 0;) {
        struct region *region = &regions[i];
        if ((is_near(region->start, address) || purposes[i] == address / GIB) &&
            region->block_count < MOST_BLOCKS &&
            has_room(region, BLOCKS_HOT_SIZE, BLOCKS_COLD_SIZE))
            return region;
    }
    uint8_t *start = region_count < MOST_REGIONS ? map_near(address) : NULL;
    if (!start)
        return NULL;
    purposes[region_count] = address / GIB;
    regions[region_count] = (struct region){
        .out = {start, start + HOT_SIZE},
        .start = start,
        .blocks = (struct block **)(start + HOT_SIZE + COLD_SIZE),
    };
    return &regions[region_count++];
}

const struct region *regions_find(uint64_t code)
{
    for (size_t i = 0; i < region_count; i++) {
        if (code - (uint64_t)regions[i].start < REGION_SIZE)
            return &regions[i];
    }
    return NULL;
}

void regions_release(void)
{
    while (region_count)
        memory_unmap(regions[--region_count].start, REGION_SIZE);
}
