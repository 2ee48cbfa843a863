#include "image/dwarf_file.h"

#include <setjmp.h>
#include <stdlib.h>

#define STAND_IN_NAMES "\0.debug_line"

/*
 * This is the smallest file that libdw accepts as DWARF. It stands in for a missing supplement,
 * which libdw would otherwise search for by itself.
 */
static const struct stand_in {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[sizeof(STAND_IN_NAMES)];
} stand_in = {
    {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct stand_in, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 3,
        .e_shstrndx = 1,
    },
    {
        [1] = {.sh_type = SHT_STRTAB,
               .sh_offset = offsetof(struct stand_in, names),
               .sh_size = sizeof(STAND_IN_NAMES)},
        [2] = {.sh_name = 1, .sh_type = SHT_PROGBITS, .sh_size = 1},
    },
    STAND_IN_NAMES,
};

/* libdw's handler gets no argument, and must not return. */
static _Thread_local jmp_buf *rescue;

__attribute__((noreturn)) static void on_lack_of_memory(void)
{
    longjmp(*rescue, 1);
}

static bool has_compressed_sections(const struct binary *binary)
{
    struct section section;
    for (size_t i = 1; (section = binary_section_at(binary, i)).handle; i++) {
        if ((section.header.sh_flags & SHF_COMPRESSED) || strncmp(section.name, ".z", 2) == 0)
            return true;
    }
    return false;
}

/* libdw passes over a section that it cannot inflate, and does not check that strings end. */
static struct error *check_sections(Elf *elf)
{
    const struct binary inflated = {.elf = elf};
    struct section section;
    for (size_t i = 1; (section = binary_section_at(&inflated, i)).handle; i++) {
        const char *kind = strstr(section.name, "debug_") ?: "";
        bool has_strings = strcmp(kind, "debug_str") == 0 || strcmp(kind, "debug_str.dwo") == 0 ||
                           strcmp(kind, "debug_line_str") == 0;
        if (!has_strings && strcmp(kind, "debug_line") != 0 && strcmp(kind, "debug_info") != 0)
            continue;
        if (section.header.sh_flags & SHF_COMPRESSED) {
            /* Trying again gives the cause. If that succeeds, memory must have been short. */
            return elf_compress(section.handle, 0, 0) < 0
                       ? error_create("libelf cannot decompress its %s: %s", section.name,
                                      elf_errmsg(-1))
                       : error_no_memory();
        }
        const Elf_Data *data = elf_getdata(section.handle, NULL);
        if (has_strings && data && data->d_buf && data->d_size &&
            ((const char *)data->d_buf)[data->d_size - 1] != '\0')
            return error_create("its %s is damaged", section.name);
    }
    return NULL;
}

/* libdw inflates every section that it knows, so those that are never read here lose their type. */
static void hide_unused_sections(Elf *elf)
{
    static const char *const unused[] = {"debug_loc", "debug_mac", "debug_frame", "debug_pub",
                                         "debug_aranges"};
    const struct binary copy = {.elf = elf};
    struct section section;
    for (size_t i = 1; (section = binary_section_at(&copy, i)).handle; i++) {
        for (size_t k = 0; k < ARRAY_SIZE(unused); k++) {
            if (strstr(section.name, unused[k])) {
                section.header.sh_type = SHT_NOBITS;
                gelf_update_shdr(section.handle, &section.header);
            }
        }
    }
}

static struct error *view_open(struct code_bytes bytes, struct dwarf_view *view)
{
    view->elf = elf_memory((char *)bytes.data, bytes.size);
    if (view->copy)
        hide_unused_sections(view->elf);
    view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
    if (view->dwarf)
        dwarf_new_oom_handler(view->dwarf, on_lack_of_memory);
    return check_sections(view->elf);
}

/* libelf rewrites the header of each section that it inflates, so then it gets a copy. */
static struct error *view_init(const struct binary *binary, struct dwarf_view *view)
{
    struct code_bytes bytes = binary->bytes;
    if (has_compressed_sections(binary)) {
        view->copy = malloc(bytes.size);
        TRY_ALLOC(view->copy);
        bytes.data = memcpy(view->copy, bytes.data, bytes.size);
    }
    return binary->elf ? view_open(bytes, view) : NULL;
}

static void view_deinit(struct dwarf_view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    free(view->copy);
    *view = (struct dwarf_view){0};
}

struct error *dwarf_file_init(const struct binary *binary, const struct binary *supplement,
                              struct dwarf_file *file)
{
    *file = (struct dwarf_file){0};
    TRY(view_init(binary, &file->main));
    TRY(view_init(supplement, &file->supplement));
    if (!file->supplement.dwarf) {
        view_deinit(&file->supplement);
        TRY(view_open((struct code_bytes){(const uint8_t *)&stand_in, sizeof(stand_in)},
                      &file->supplement));
    }
    if (file->main.dwarf)
        dwarf_setalt(file->main.dwarf, file->supplement.dwarf);
    return file->supplement.dwarf ? NULL : error_no_memory();
}

struct error *dwarf_file_read(struct dwarf_file *file, struct error *(*read)(void *context),
                              void *context)
{
    jmp_buf here;
    if (file->is_abandoned)
        return error_no_memory();
    if (setjmp(here)) {
        rescue = NULL;
        file->is_abandoned = true;
        return error_no_memory();
    }
    rescue = &here;
    struct error *error = read(context);
    rescue = NULL;
    return error;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    /* A failed allocation can leave libdw's list of blocks in a state that dwarf_end() dies of. */
    if (file->is_abandoned)
        file->main.dwarf = file->supplement.dwarf = NULL;
    view_deinit(&file->main);
    view_deinit(&file->supplement);
}

struct error *dwarf_file_adopt(Dwarf *split)
{
    dwarf_new_oom_handler(split, on_lack_of_memory);
    return check_sections(dwarf_getelf(split));
}
