/* Hashes that tell apart the files which a build id does not. They guard against accidents only. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "image/elf_symbols.h"

/* Sections are preferred to segments, because stripping may change the padding between them. */
static uint64_t hash_code(const struct binary *binary)
{
    uint64_t hash = 0;
    size_t budget = binary->bytes.size; /* Sections that overlap could otherwise take any time. */
    struct section section;
    for (size_t i = 1; (section = binary_section_at(binary, i)).handle; i++) {
        struct code_bytes bytes = binary_section_bytes(binary, &section);
        if ((section.header.sh_flags & SHF_EXECINSTR) && bytes.size && bytes.size <= budget) {
            hash += XXH3_64bits_withSeed(bytes.data, bytes.size, section.header.sh_offset);
            budget -= bytes.size;
        }
    }
    return hash ?: XXH3_64bits(binary->bytes.data, binary->bytes.size);
}

/* A sum does not depend on the order of the symbols, which a tool that copies a file may change. */
static uint64_t hash_names(const struct binary *binary)
{
    const size_t longest_name = 4096;
    uint64_t hash = 0;
    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, binary, SHT_SYMTAB);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        if (symbol->section.header.sh_flags & SHF_EXECINSTR)
            hash += XXH3_64bits_withSeed(symbol->name, strnlen(symbol->name, longest_name),
                                         symbol->address);
    }
    return hash;
}

struct fingerprint binary_fingerprint(const struct binary *binary)
{
    return (struct fingerprint){.code = hash_code(binary), .names = hash_names(binary)};
}

struct build_id binary_contents_id(const struct binary *binary)
{
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(binary->bytes.data, binary->bytes.size));
    struct build_id id = {.size = sizeof(hash.digest)};
    memcpy(id.bytes, hash.digest, id.size);
    return id;
}
