/*
 * MiniDebugInfo is an ELF file with the symbols that strip removed, compressed with xz into the
 * section .gnu_debugdata. Fedora and Android ship their binaries so.
 */
#include "base/optional.h"
#include "image/search.h"

#if HAVE_LIBLZMA

#include <lzma.h>
#include <stdlib.h>

#define LZMA_FUNCTIONS(X) X(lzma_, stream_buffer_decode)

OPTIONAL_LIBRARY(liblzma, "liblzma.so.5", LZMA_FUNCTIONS)

/* Symbols shrink to about a fifth, and to far less only where an empty part pads the file. */
enum {
    GREATEST_RATIO = 256,
    SMALL_FILE = 16 << 20,
    DECODER_MEMORY = 256 << 20,
};

static struct error *expand(struct code_bytes packed, struct binary *symbols)
{
    struct liblzma library;
    TRY(liblzma_load(&library));
    size_t limit = MAX(packed.size * GREATEST_RATIO, (size_t)SMALL_FILE);
    lzma_ret status = LZMA_BUF_ERROR;
    for (size_t room = packed.size * 8; status == LZMA_BUF_ERROR && room <= limit; room *= 2) {
        uint8_t *bytes = malloc(room);
        TRY_ALLOC(bytes);
        uint64_t memory = DECODER_MEMORY;
        size_t taken = 0, size = 0;
        status = library.stream_buffer_decode(&memory, 0, NULL, packed.data, &taken, packed.size,
                                              bytes, &size, room);
        if (status == LZMA_OK) {
            binary_init((struct code_bytes){bytes, size}, symbols);
            symbols->copy = bytes;
            return NULL;
        }
        free(bytes);
    }
    return error_create("it is damaged");
}

#else

static struct error *expand(struct code_bytes packed, struct binary *symbols)
{
    (void)packed, (void)symbols;
    return optional_missing("liblzma");
}

#endif

struct error *search_mini_debuginfo(const struct binary *binary, struct binary *symbols)
{
    *symbols = (struct binary){0};
    struct section section = binary_section(binary, ".gnu_debugdata");
    struct code_bytes packed = binary_section_bytes(binary, &section);
    return packed.size ? expand(packed, symbols) : NULL;
}
