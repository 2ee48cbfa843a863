#include "image/dwarf_file.h"

#include <stdlib.h>

#define STAND_IN_NAMES "\0.debug_line"

/* The least that libdw takes for DWARF. With no supplement at all, it would look for one. */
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

static bool has_compressed_sections(const struct binary *binary)
{
    struct section section;
    for (size_t i = 1; (section = binary_section_at(binary, i)).handle; i++) {
        if ((section.header.sh_flags & SHF_COMPRESSED) || strncmp(section.name, ".z", 2) == 0)
            return true;
    }
    return false;
}

/* libelf rewrites the header of each section that it inflates, so then it gets a copy. */
static bool view_init(const struct binary *binary, struct dwarf_view *view)
{
    struct code_bytes bytes = binary->bytes;
    if (has_compressed_sections(binary)) {
        view->copy = malloc(bytes.size);
        if (!view->copy)
            return false;
        bytes.data = memcpy(view->copy, bytes.data, bytes.size);
    }
    view->elf = binary->elf ? elf_memory((char *)bytes.data, bytes.size) : NULL;
    view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
    return true;
}

static void view_deinit(struct dwarf_view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    free(view->copy);
    *view = (struct dwarf_view){0};
}

bool dwarf_file_init(const struct binary *binary, const struct binary *supplement,
                     struct dwarf_file *file)
{
    *file = (struct dwarf_file){0};
    if (!view_init(binary, &file->main) || !view_init(supplement, &file->supplement))
        return false;
    if (!file->supplement.dwarf) {
        struct dwarf_view *view = &file->supplement;
        view_deinit(view);
        view->elf = elf_memory((char *)&stand_in, sizeof(stand_in));
        view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
    }
    if (file->main.dwarf)
        dwarf_setalt(file->main.dwarf, file->supplement.dwarf);
    return file->supplement.dwarf != NULL;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    view_deinit(&file->main);
    view_deinit(&file->supplement);
}
