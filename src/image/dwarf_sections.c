#include "image/dwarf_sections.h"

#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/optional.h"
#include "base/path.h"

#if HAVE_LIBDEFLATE
#include <libdeflate.h>

#define DEFLATE_FUNCTIONS(X)                                                                       \
    X(libdeflate_, alloc_decompressor)                                                             \
    X(libdeflate_, zlib_decompress)                                                                \
    X(libdeflate_, free_decompressor)

OPTIONAL_LIBRARY(libdeflate, "libdeflate.so.0", DEFLATE_FUNCTIONS)
#endif

enum {
    COMPRESS_ZSTD = 2,     /* ELFCOMPRESS_ZSTD, which older headers lack */
    GREATEST_RATIO = 1032, /* that of deflate; a section that claims more is taken for damaged */
    SMALL_SECTION = 16 << 20,
};

struct compressed {
    uint64_t method;
    uint64_t size; /* after decompression */
    struct code_bytes data;
};

const char *dwarf_section_name(enum dwarf_section section)
{
    static const char *const names[DWARF_SECTION_COUNT] = {
        [DWARF_INFO] = ".debug_info",         [DWARF_TYPES] = ".debug_types",
        [DWARF_ABBREV] = ".debug_abbrev",     [DWARF_STR] = ".debug_str",
        [DWARF_LINE_STR] = ".debug_line_str", [DWARF_STR_OFFSETS] = ".debug_str_offsets",
        [DWARF_ADDR] = ".debug_addr",         [DWARF_RANGES] = ".debug_ranges",
        [DWARF_RNGLISTS] = ".debug_rnglists", [DWARF_ARANGES] = ".debug_aranges",
        [DWARF_LINE] = ".debug_line",         [DWARF_CU_INDEX] = ".debug_cu_index",
    };
    return names[section];
}

/* The name may also be that of GNU's older compression, or that of split DWARF. */
static struct section find_section(const struct binary *binary, const char *name)
{
    struct path other;
    struct section found = binary_section(binary, name);
    if (!found.handle)
        found = binary_section(binary, path_format(&other, ".z%s", name + 1));
    return found.handle ? found : binary_section(binary, path_format(&other, "%s.dwo", name));
}

/* Returns false if the section is not compressed. */
static bool read_compression(const struct binary *binary, const struct section *section,
                             bool is_big_endian, struct compressed *compressed)
{
    struct code_bytes bytes = binary_section_bytes(binary, section);
    struct cursor header = cursor_over(bytes.data, bytes.size);
    if (section->header.sh_flags & SHF_COMPRESSED) {
        size_t word = gelf_getclass(binary->elf) == ELFCLASS32 ? 4 : 8;
        compressed->method = cursor_ordered_value(&header, 4, is_big_endian);
        cursor_bytes(&header, word - 4);
        compressed->size = cursor_ordered_value(&header, word, is_big_endian);
        cursor_bytes(&header, word);
    } else if (has_prefix(section->name, ".z") && bytes.size >= 4 &&
               memcmp(cursor_bytes(&header, 4), "ZLIB", 4) == 0) {
        compressed->method = ELFCOMPRESS_ZLIB;
        compressed->size = cursor_ordered_value(&header, 8, true);
    } else {
        return false;
    }
    compressed->data = code_bytes_skip(bytes, header.position);
    return true;
}

/* libdeflate only saves time, so zlib stands in wherever that is missing. */
static bool inflate_all(struct code_bytes data, void *out, size_t size)
{
#if HAVE_LIBDEFLATE
    struct libdeflate library;
    struct error *absence = libdeflate_load(&library);
    struct libdeflate_decompressor *decompressor = absence ? NULL : library.alloc_decompressor();
    error_destroy(absence);
    if (decompressor) {
        enum libdeflate_result result =
            library.zlib_decompress(decompressor, data.data, data.size, out, size, NULL);
        library.free_decompressor(decompressor);
        return result == LIBDEFLATE_SUCCESS;
    }
#endif
    uLongf written = size;
    return uncompress(out, &written, data.data, data.size) == Z_OK && written == size;
}

static struct error *decompress(const struct compressed *compressed, const char *name, void **copy)
{
    struct code_bytes data = compressed->data;
    size_t size = compressed->size;
    if (compressed->method != ELFCOMPRESS_ZLIB && compressed->method != COMPRESS_ZSTD)
        return error_create("its %s is compressed in an unknown way", name);
    if (size > SMALL_SECTION && size / GREATEST_RATIO > data.size)
        return error_create("its %s is damaged", name);
    *copy = huge_alloc(MAX(size, (size_t)1));
    TRY_ALLOC(*copy);
    bool is_whole = compressed->method == COMPRESS_ZSTD
                        ? ZSTD_decompress(*copy, size, data.data, data.size) == size
                        : inflate_all(data, *copy, size);
    return is_whole ? NULL : error_create("its %s is damaged", name);
}

struct error *dwarf_sections_load(const struct binary *binary, enum dwarf_section section,
                                  struct dwarf_sections *sections)
{
    struct section found = find_section(binary, dwarf_section_name(section));
    struct code_bytes bytes = binary_section_bytes(binary, &found);
    struct compressed compressed;
    if (bytes.size && read_compression(binary, &found, sections->is_big_endian, &compressed)) {
        TRY(decompress(&compressed, found.name, &sections->copies[section]));
        bytes = (struct code_bytes){sections->copies[section], compressed.size};
    }
    /* libdw does not check that strings end. */
    if ((section == DWARF_STR || section == DWARF_LINE_STR) && bytes.size &&
        bytes.data[bytes.size - 1] != '\0')
        return error_create("its %s is damaged", found.name);
    sections->of[section] = bytes;
    return NULL;
}

struct error *dwarf_sections_init(const struct binary *binary, struct dwarf_sections *sections)
{
    *sections = (struct dwarf_sections){
        .is_big_endian = binary->elf && binary->bytes.data[EI_DATA] == ELFDATA2MSB};
    for (enum dwarf_section each = 0; binary->elf && each < DWARF_SECTION_COUNT; each++) {
        if (each != DWARF_LINE)
            TRY(dwarf_sections_load(binary, each, sections));
    }
    return NULL;
}

void dwarf_sections_deinit(struct dwarf_sections *sections)
{
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        free(sections->copies[i]);
    *sections = (struct dwarf_sections){0};
}
