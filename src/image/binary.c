#include "image/binary.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/mapping_guard.h"

/* A process may have only 65,530 mappings, and `perf inject --jit` writes a file per function. */
enum {
    LARGEST_COPIED_FILE = 64 * 1024
};

/* libelf demands this before any other call, and keeps the answer in a global. */
static void agree_on_version(void)
{
    elf_version(EV_CURRENT);
}

void binary_init(struct code_bytes bytes, struct binary *binary)
{
    *binary = (struct binary){.bytes = bytes};
    if (bytes.size < EI_NIDENT || memcmp(bytes.data, ELFMAG, SELFMAG) != 0)
        return;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, agree_on_version);
    /* libelf writes to an image only when asked to update it. */
    binary->elf = elf_memory((char *)bytes.data, bytes.size);
}

struct error *binary_check(struct binary *binary, const char *path, const struct build_id *expected)
{
    if (!expected->size)
        return NULL;
    struct build_id actual = binary_build_id(binary);
    if (build_id_matches(&actual, expected))
        return NULL;
    binary_close(binary);
    return error_numbered(BINARY_CHANGED, "%s has changed: its build id is %s, not %s", path,
                          actual.size ? build_id_to_text(&actual).hex : "missing",
                          build_id_to_text(expected).hex);
}

struct error *binary_open(const char *path, const struct build_id *expected, struct binary *binary)
{
    *binary = (struct binary){0};
    struct mapped_file file;
    TRY(mapped_file_init(path, &file));

    uint8_t *copy = file.size && file.size <= LARGEST_COPIED_FILE ? malloc(file.size) : NULL;
    if (copy) {
        binary_init((struct code_bytes){memcpy(copy, file.data, file.size), file.size}, binary);
        binary->copy = copy;
        struct error *loss = mapping_guard_check(file.data);
        mapped_file_deinit(&file);
        if (loss) {
            binary_close(binary);
            return loss;
        }
    } else {
        binary_init((struct code_bytes){file.data, file.size}, binary);
        binary->mapping = file;
    }

    binary->modified_ns = file_modified_ns(path);
    return binary_check(binary, path, expected);
}

void binary_close(struct binary *binary)
{
    elf_end(binary->elf);
    mapped_file_deinit(&binary->mapping);
    free(binary->copy);
    *binary = (struct binary){0};
}

static struct code_bytes slice(const struct binary *binary, uint64_t offset, uint64_t size)
{
    if (offset >= binary->bytes.size || size > binary->bytes.size - offset)
        return (struct code_bytes){0};
    return (struct code_bytes){binary->bytes.data + offset, size};
}

struct section binary_section_at(const struct binary *binary, size_t index)
{
    struct section section = {.handle = elf_getscn(binary->elf, index)};
    size_t names;
    if (!gelf_getshdr(section.handle, &section.header) || elf_getshdrstrndx(binary->elf, &names))
        return (struct section){0};
    section.name = elf_strptr(binary->elf, names, section.header.sh_name);
    if (!section.name)
        section.name = "";
    return section;
}

struct section binary_section(const struct binary *binary, const char *name)
{
    struct section section;
    for (size_t i = 1; (section = binary_section_at(binary, i)).handle; i++) {
        if (strcmp(section.name, name) == 0)
            break;
    }
    return section;
}

struct code_bytes binary_section_bytes(const struct binary *binary, const struct section *section)
{
    if (section->header.sh_type == SHT_NOBITS)
        return (struct code_bytes){0};
    return slice(binary, section->header.sh_offset, section->header.sh_size);
}

struct string_table binary_strings(const struct binary *binary, size_t section_index)
{
    struct section section = binary_section_at(binary, section_index);
    struct code_bytes bytes = binary_section_bytes(binary, &section);
    const uint8_t *last = bytes.size ? memrchr(bytes.data, '\0', bytes.size) : NULL;
    return (struct string_table){(const char *)bytes.data,
                                 last ? (size_t)(last - bytes.data) + 1 : 0};
}

struct build_id build_id_in_notes(struct code_bytes notes)
{
    struct build_id id = {0};
    struct cursor cursor = cursor_over(notes.data, notes.size);
    while (!id.size && cursor_left(&cursor) && !cursor.overrun) {
        uint64_t owner_size = cursor_u32(&cursor);
        uint64_t size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        const uint8_t *owner = cursor_bytes(&cursor, ROUND_UP(owner_size, 4));
        const uint8_t *value = cursor_bytes(&cursor, size);
        if (owner && value && type == NT_GNU_BUILD_ID && owner_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(owner, ELF_NOTE_GNU, owner_size) == 0) {
            id.size = (uint8_t)MIN(size, BUILD_ID_MAX_SIZE);
            memcpy(id.bytes, value, id.size);
        }
        cursor_bytes(&cursor, ROUND_UP(size, 4) - size);
    }
    return id;
}

struct build_id binary_build_id(const struct binary *binary)
{
    static const char *const homes[] = {".note.gnu.build-id", ".notes", ".note"};
    struct build_id id = {0};
    for (size_t i = 0; !id.size && i < ARRAY_SIZE(homes); i++) {
        struct section section = binary_section(binary, homes[i]);
        id = build_id_in_notes(binary_section_bytes(binary, &section));
    }

    /* The kernel reads the segments, so it records an id even for a file with no sections. */
    GElf_Phdr segment;
    size_t budget = binary->bytes.size;
    for (int i = 0; !id.size && gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type == PT_NOTE && segment.p_filesz <= budget) {
            budget -= segment.p_filesz;
            id = build_id_in_notes(slice(binary, segment.p_offset, segment.p_filesz));
        }
    }
    return id;
}

bool build_id_matches(const struct build_id *first, const struct build_id *second)
{
    uint8_t padded[2][BUILD_ID_MAX_SIZE] = {0};
    memcpy(padded[0], first->bytes, first->size);
    memcpy(padded[1], second->bytes, second->size);
    return first->size && second->size && memcmp(padded[0], padded[1], BUILD_ID_MAX_SIZE) == 0;
}

struct build_id_text build_id_to_text(const struct build_id *id)
{
    struct build_id_text text = {0};
    for (size_t i = 0; i < id->size; i++)
        snprintf(&text.hex[2 * i], sizeof("ff"), "%02x", id->bytes[i]);
    return text;
}
