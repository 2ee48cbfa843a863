#include "image/dwarf_file.h"

#include <setjmp.h>
#include <stdlib.h>

enum {
    NAMES_INDEX = 1,
    FIRST_DWARF_INDEX,
    LONGEST_SECTION_NAME = 24,
};

struct dwarf_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_DWARF_INDEX + DWARF_SECTION_COUNT];
    char names[1 + DWARF_SECTION_COUNT * LONGEST_SECTION_NAME];
};

/* libdw's handler gets no argument, and must not return. */
static _Thread_local jmp_buf *rescue;

__attribute__((noreturn)) static void on_lack_of_memory(void)
{
    longjmp(*rescue, 1);
}

/*
 * libdw passes over a section without bytes, so each has one for now. It always gets line programs,
 * since those are loaded later, and since it would refuse a file with no DWARF at all.
 */
static void write_headers(const struct dwarf_sections *sections, struct dwarf_headers *headers)
{
    *headers = (struct dwarf_headers){
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(struct dwarf_headers, sections),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = ARRAY_SIZE(headers->sections),
                 .e_shstrndx = NAMES_INDEX},
        .sections[NAMES_INDEX] = {.sh_type = SHT_STRTAB,
                                  .sh_offset = offsetof(struct dwarf_headers, names),
                                  .sh_size = sizeof(headers->names)},
    };
    char *name = headers->names + 1;
    for (enum dwarf_section each = 0; each < DWARF_SECTION_COUNT; each++) {
        if (each != DWARF_LINE && !sections->of[each].size)
            continue;
        headers->sections[FIRST_DWARF_INDEX + each] = (Elf64_Shdr){
            .sh_name = (Elf64_Word)(name - headers->names), .sh_type = SHT_PROGBITS, .sh_size = 1};
        name = stpcpy(name, dwarf_section_name(each)) + 1;
    }
}

/* Which of a section's two descriptors libdw reads depends on its version. */
static void view_point(const struct dwarf_view *view, enum dwarf_section section,
                       struct code_bytes bytes)
{
    Elf_Scn *handle = elf_getscn(view->elf, FIRST_DWARF_INDEX + section);
    Elf_Data *descriptors[] = {elf_getdata(handle, NULL), elf_rawdata(handle, NULL)};
    for (size_t i = 0; bytes.size && i < ARRAY_SIZE(descriptors); i++) {
        if (descriptors[i]) {
            descriptors[i]->d_buf = (void *)bytes.data;
            descriptors[i]->d_size = bytes.size;
        }
    }
}

/* The result must be deinitialised even after an error. */
static struct error *view_init(const struct dwarf_sections *sections, struct dwarf_view *view)
{
    *view = (struct dwarf_view){.headers = malloc(sizeof(*view->headers))};
    TRY_ALLOC(view->headers);
    write_headers(sections, view->headers);
    view->elf = elf_memory((char *)view->headers, sizeof(*view->headers));
    Elf64_Ehdr *header = elf64_getehdr(view->elf);
    TRY_ALLOC(header);
    for (enum dwarf_section each = 0; each < DWARF_SECTION_COUNT; each++)
        view_point(view, each, sections->of[each]);
    /* libelf has read the headers by now, so this tells only libdw how to read the sections. */
    header->e_ident[EI_DATA] = sections->is_big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
    TRY_ALLOC(view->dwarf);
    dwarf_new_oom_handler(view->dwarf, on_lack_of_memory);
    return NULL;
}

/* A failed allocation can leave libdw's list of blocks in a state that dwarf_end() dies of. */
static void view_deinit(struct dwarf_view *view, bool is_abandoned)
{
    if (!is_abandoned)
        dwarf_end(view->dwarf);
    elf_end(view->elf);
    free(view->headers);
}

struct error *dwarf_file_init(const struct binary *binary, const struct binary *supplement,
                              struct dwarf_file *file)
{
    *file = (struct dwarf_file){0};
    binary_init(binary->bytes, &file->binary);
    TRY(dwarf_sections_init(&file->binary, &file->sections));
    TRY(dwarf_sections_init(supplement, &file->supplement_sections));
    /* Without a supplement, even an empty one, libdw would search for one by itself. */
    TRY(view_init(&file->supplement_sections, &file->supplement));
    TRY(view_init(&file->sections, &file->main));
    dwarf_setalt(file->main.dwarf, file->supplement.dwarf);
    return NULL;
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
    vec_for_each (view, &file->split_units)
        view_deinit(view, file->is_abandoned);
    vec_deinit(&file->split_units);
    view_deinit(&file->main, file->is_abandoned);
    view_deinit(&file->supplement, file->is_abandoned);
    dwarf_sections_deinit(&file->sections);
    dwarf_sections_deinit(&file->supplement_sections);
    binary_close(&file->binary);
}

struct error *dwarf_file_load_lines(struct dwarf_file *file)
{
    if (file->has_tried_lines)
        return NULL;
    file->has_tried_lines = true;
    TRY(dwarf_sections_load(&file->binary, DWARF_LINE, &file->sections));
    view_point(&file->main, DWARF_LINE, file->sections.of[DWARF_LINE]);
    return NULL;
}

uint8_t *dwarf_file_edit_lines(struct dwarf_file *file)
{
    struct code_bytes *lines = &file->sections.of[DWARF_LINE];
    void **copy = &file->sections.copies[DWARF_LINE];
    if (!*copy && (*copy = malloc(lines->size))) {
        lines->data = memcpy(*copy, lines->data, lines->size);
        view_point(&file->main, DWARF_LINE, *lines);
    }
    return *copy;
}

struct error *dwarf_file_add_split_unit(struct dwarf_file *file,
                                        const struct dwarf_sections *sections, Dwarf **split)
{
    TRY_ALLOC(vec_push(&file->split_units, (struct dwarf_view){0}));
    struct dwarf_view *view = vec_last(&file->split_units);
    TRY(view_init(sections, view));
    dwarf_setalt(view->dwarf, file->supplement.dwarf);
    *split = view->dwarf;
    return NULL;
}

struct error *dwarf_file_adopt(Dwarf *split)
{
    dwarf_new_oom_handler(split, on_lack_of_memory);
    const struct binary opened = {.elf = dwarf_getelf(split)};
    struct section section;
    for (size_t i = 1; (section = binary_section_at(&opened, i)).handle; i++) {
        if (!strstr(section.name, "debug_str.") && !strstr(section.name, "debug_line_str"))
            continue;
        const Elf_Data *data = elf_getdata(section.handle, NULL);
        if (data && data->d_buf && data->d_size && ((const char *)data->d_buf)[data->d_size - 1])
            return error_create("its %s is damaged", section.name);
    }
    return NULL;
}
