/*
 * Counts the instructions in a raw trace with libipt's block decoder, its fastest, set up as its
 * manual advises: with a section cache, in which it keeps the blocks that it has seen.
 *
 *     libipt_walk TRACE [FILE OFFSET SIZE ADDRESS]...
 */
#include <err.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

enum {
    WORDS_PER_MAP = 4
};

static int check(int status, const char *what)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s: %s", what, pt_errstr(pt_errcode(status)));
    return status;
}

static uint64_t number(const char *word)
{
    return strtoull(word, NULL, 0);
}

static void add_map(struct pt_image *image, struct pt_image_section_cache *cache, char **words)
{
    const char *path = words[0];
    int section =
        pt_iscache_add_file(cache, path, number(words[1]), number(words[2]), number(words[3]));
    check(pt_image_add_cached(image, cache, check(section, path), NULL), path);
}

static uint64_t count_instructions(struct pt_block_decoder *decoder)
{
    uint64_t count = 0;
    int status = pt_blk_sync_forward(decoder);
    while (status >= 0) {
        if (status & pts_event_pending) {
            struct pt_event event;
            status = pt_blk_event(decoder, &event, sizeof(event));
        } else {
            struct pt_block block = {0};
            status = pt_blk_next(decoder, &block, sizeof(block));
            count += block.ninsn;
        }
    }
    if (status != -pte_eos)
        check(status, "decoding");
    return count;
}

int main(int argc, char **argv)
{
    if (argc % WORDS_PER_MAP != 2)
        errx(EXIT_FAILURE, "usage: libipt_walk TRACE [FILE OFFSET SIZE ADDRESS]...");

    struct mapped_file trace;
    struct error *error = mapped_file_init(argv[1], &trace);
    if (error)
        errx(EXIT_FAILURE, "%s", error_message(error));

    struct pt_config config;
    pt_config_init(&config);
    config.begin = (uint8_t *)trace.data;
    config.end = config.begin + trace.size;
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
    struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
    if (!decoder || !cache)
        errx(EXIT_FAILURE, "cannot create a decoder");
    check(pt_iscache_set_limit(cache, UINT64_MAX), "sizing the cache");
    for (int i = 2; i < argc; i += WORDS_PER_MAP)
        add_map(pt_blk_get_image(decoder), cache, argv + i);

    printf("%" PRIu64 "\n", count_instructions(decoder));

    pt_blk_free_decoder(decoder);
    pt_iscache_free(cache);
    mapped_file_deinit(&trace);
    return EXIT_SUCCESS;
}
