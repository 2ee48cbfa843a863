#include "rewrite/inject/jit_files.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/output_file.h"
#include "base/text.h"
#include "image/jitdump.h"

enum {
    SECTION_TEXT = 1,
    SECTION_SYMBOLS,
    SECTION_STRINGS,
    SECTION_COUNT,
    TEXT_OFFSET = 0x80, /* after the headers; also the code's address in the file */
};

static Elf64_Ehdr file_header(uint16_t machine, size_t sections_offset)
{
    return (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_entry = TEXT_OFFSET,
        .e_phoff = sizeof(Elf64_Ehdr),
        .e_shoff = sections_offset,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = SECTION_STRINGS,
    };
}

static uint32_t add_name(struct text *strings, const char *name)
{
    uint32_t offset = (uint32_t)strings->size;
    put_string(strings, name);
    return offset;
}

static void add_section(struct text *file, const void *data, size_t size, Elf64_Shdr *section)
{
    section->sh_offset = file->size;
    section->sh_size = size;
    section->sh_addralign = sizeof(uint64_t);
    text_add(file, data, size);
    put_padding(file, 0);
}

static void build_elf(struct text *file, const struct jit_code *code)
{
    struct text strings = {0};
    add_name(&strings, "");
    Elf64_Shdr sections[SECTION_COUNT] = {0};
    sections[SECTION_TEXT] = (Elf64_Shdr){add_name(&strings, ".text"), SHT_PROGBITS,
                                          SHF_ALLOC | SHF_EXECINSTR, .sh_addr = TEXT_OFFSET};
    sections[SECTION_SYMBOLS] =
        (Elf64_Shdr){add_name(&strings, ".symtab"), SHT_SYMTAB, .sh_link = SECTION_STRINGS,
                     .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)};
    sections[SECTION_STRINGS] = (Elf64_Shdr){add_name(&strings, ".strtab"), .sh_type = SHT_STRTAB};
    Elf64_Sym symbols[] = {
        {0},
        {add_name(&strings, code->load.name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT,
         SECTION_TEXT, TEXT_OFFSET, code->bytes.size},
    };

    text_fill(file, 0, TEXT_OFFSET);
    add_section(file, code->bytes.data, code->bytes.size, &sections[SECTION_TEXT]);
    add_section(file, symbols, code->load.name[0] ? sizeof(symbols) : sizeof(symbols[0]),
                &sections[SECTION_SYMBOLS]);
    add_section(file, strings.data, strings.size, &sections[SECTION_STRINGS]);
    Elf64_Ehdr header = file_header(code->dump->machine, file->size);
    text_add(file, sections, sizeof(sections));
    file->failed |= strings.failed;
    text_deinit(&strings);

    Elf64_Phdr segment = {PT_LOAD,     PF_R | PF_X,      TEXT_OFFSET,      TEXT_OFFSET,
                          TEXT_OFFSET, code->bytes.size, code->bytes.size, sizeof(uint64_t)};
    if (!file->failed) {
        memcpy(file->data, &header, sizeof(header));
        memcpy(file->data + sizeof(header), &segment, sizeof(segment));
    }
}

static struct error *write_elf(const struct jit_code *code)
{
    struct text file = {0};
    struct path path;
    build_elf(&file, code);
    jitted_path(code->dump->found_path, &code->load, &path);
    struct error *error =
        file.failed ? error_no_memory() : output_file_replace(path.text, file.data, file.size);
    text_deinit(&file);
    return error;
}

static bool announces_dump(const struct perf_record *record, struct mmap_record *map)
{
    return mmap_record_parse(record, map) && jitdump_is_named(map->path);
}

struct error *jitted_files_init(const struct recording *recording, struct jitted_files *files)
{
    *files = (struct jitted_files){0};
    /*
     * This goes backwards, so a process's code is met before the MMAP records of its dump, and the
     * earliest of those is the one that stays.
     */
    for (uint32_t i = recording->record_count; i-- > 0;) {
        const struct timed_record *timed = &recording->records[i];
        const struct jit_code *code = jit_code_of(timed->record);
        struct mmap_record map;
        if (code && !code->is_move)
            TRY(write_elf(code));
        if (!code &&
            !(announces_dump(timed->record, &map) && map_get(&files->markers, (uint32_t)map.pid)))
            continue;
        TRY_ALLOC(map_put(&files->markers, (uint32_t)(code ? code->pid : map.pid), (void *)timed));
    }
    return NULL;
}

void jitted_files_deinit(struct jitted_files *files)
{
    map_deinit(&files->markers);
}

bool jitted_files_replace(const struct jitted_files *files, const struct timed_record *record)
{
    struct mmap_record map;
    if (!mmap_record_parse(record->record, &map))
        return false;
    const struct timed_record *marker = map_get(&files->markers, (uint32_t)map.pid);
    return marker && record >= marker &&
           (jitdump_is_named(map.path) || has_prefix(map.path, "//anon"));
}

void build_jitted_mmap(struct text *out, const struct perf_record *record,
                       const struct perf_event *event)
{
    const struct jit_code *code = jit_code_of(record);
    struct path path;
    struct perf_sample origin = {.event = event,
                                 .id = event->id_count ? event->ids[0] : 0,
                                 .pid = code->pid,
                                 .tid = code->pid,
                                 .time = code->time};
    struct perf_mmap map = {
        .misc = PERF_RECORD_MISC_USER,
        .pid = code->pid,
        .tid = code->pid,
        .start = code->address,
        .size = code->bytes.size,
        .offset = TEXT_OFFSET,
        .path = jitted_path(code->dump->path, &code->load, &path),
        .protection = PROT_READ | PROT_EXEC,
        .flags = MAP_SHARED,
    };
    build_mmap2(out, &origin, &map);
}
