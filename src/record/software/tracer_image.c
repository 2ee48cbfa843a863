#include "record/software/tracer_image.h"

#include <dlfcn.h>
#include <errno.h>
#include <gelf.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "record/software/protocol.h"

#define TRACER_NAME "ptscope-tracer"

enum {
    SECTION_RELR = 19, /* SHT_RELR, which older headers lack */
    LARGEST_OBJECT = 64 << 20,
};

/* One of the two shared objects. */
struct object {
    const char *path;
    struct mapped_file file;
    Elf *elf;
    uint64_t start; /* in the image */
    uint64_t size;
    Elf_Data *symbols;
    size_t symbol_names; /* the index of their section */
};

static struct error *find_tracer(struct path *path)
{
    static const char *const places[] = {"", "../libexec/ptscope/"};
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return error_from_errno(errno, "the software source needs /proc");
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (access(path_format(path, "%s/%s" TRACER_NAME, folder, places[i]), R_OK) == 0)
            return NULL;
    }
    return error_create("the software source needs " TRACER_NAME ", which is neither in %s nor in "
                        "%s/%s",
                        folder, folder, places[1]);
}

static struct error *damaged(const struct object *object)
{
    return error_create("the software source cannot load %s; install ptscope again", object->path);
}

/*
 * Code that is built with a stack protector reads its canary from %fs:0x28. The program owns FS,
 * and has not even set it when it starts, so those instructions get the prefix of GS.
 */
static void move_canary(uint8_t *code, size_t size)
{
    static const uint8_t operand[] = {0x25, 0x28, 0, 0, 0};
    const uint8_t fs = 0x64, gs = 0x65;
    const size_t before_operand = 4; /* the prefix, REX, the opcode and ModRM */
    for (uint8_t *at = code + before_operand; at < code + size; at++) {
        at = memmem(at, (size_t)(code + size - at), operand, sizeof(operand));
        if (!at)
            break;
        uint8_t *instruction = at - before_operand;
        if (instruction[0] == fs && (instruction[1] & 0xf8) == 0x48 && (instruction[3] & 0xc7) == 4)
            instruction[0] = gs;
    }
}

static struct error *copy_segments(struct object *object, struct text *bytes)
{
    size_t count = 0;
    elf_getphdrnum(object->elf, &count);
    object->start = bytes->size;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(object->elf, (int)i, &segment) || segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr > LARGEST_OBJECT || segment.p_memsz > LARGEST_OBJECT ||
            segment.p_filesz > MIN(segment.p_memsz, object->file.size) ||
            segment.p_offset > object->file.size - segment.p_filesz)
            return damaged(object);
        object->size =
            MAX(object->size, ROUND_UP(segment.p_vaddr + segment.p_memsz, TRACER_PAGE_SIZE));
        text_fill(bytes, 0, object->start + object->size - bytes->size);
        if (bytes->failed)
            return error_no_memory();
        uint8_t *place = (uint8_t *)bytes->data + object->start + segment.p_vaddr;
        memcpy(place, object->file.data + segment.p_offset, segment.p_filesz);
        if (segment.p_flags & PF_X)
            move_canary(place, segment.p_filesz);
    }
    return NULL;
}

static struct error *open_object(struct object *object, struct text *bytes)
{
    TRY(mapped_file_init(object->path, &object->file));
    elf_version(EV_CURRENT);
    object->elf = elf_memory((char *)object->file.data, object->file.size);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM) {
            object->symbols = elf_getdata(section, NULL);
            object->symbol_names = header.sh_link;
        }
    }
    return object->symbols ? copy_segments(object, bytes) : damaged(object);
}

static const char *name_of(const struct object *object, const GElf_Sym *symbol)
{
    const char *name = elf_strptr(object->elf, object->symbol_names, symbol->st_name);
    return name ? name : "";
}

/* The offset of a symbol that `object` refers to; 0 for one that neither of the two defines. */
static uint64_t resolve(const struct object *object, size_t index, const struct object *other)
{
    GElf_Sym wanted, offered;
    if (!gelf_getsym(object->symbols, (int)index, &wanted))
        return 0;
    if (wanted.st_shndx != SHN_UNDEF)
        return object->start + wanted.st_value;
    for (int i = 0; gelf_getsym(other->symbols, i, &offered); i++) {
        if (offered.st_shndx != SHN_UNDEF &&
            strcmp(name_of(other, &offered), name_of(object, &wanted)) == 0)
            return other->start + offered.st_value;
    }
    return 0;
}

/* Makes the word at `place` point to `target`, plus what it holds if `adds`. */
static struct error *add_pointer(struct tracer_image *image, const struct object *object,
                                 uint64_t place, uint64_t target, bool adds)
{
    uint64_t held = 0;
    if (place > object->size - sizeof(held))
        return damaged(object);
    char *word = image->bytes.data + object->start + place;
    if (adds)
        memcpy(&held, word, sizeof(held));
    memcpy(word, &(uint64_t){held + target}, sizeof(held));
    return vec_push(&image->pointers, object->start + place) ? NULL : error_no_memory();
}

/* What stays unresolved, such as __assert_fail, is in code that a working tracer never reaches. */
static struct error *apply_relocations(struct tracer_image *image, const struct object *object,
                                       const struct object *other, Elf_Data *data)
{
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        if (type != R_X86_64_RELATIVE && type != R_X86_64_64 && type != R_X86_64_GLOB_DAT &&
            type != R_X86_64_JUMP_SLOT)
            return damaged(object);
        uint64_t target = type == R_X86_64_RELATIVE
                              ? object->start
                              : resolve(object, GELF_R_SYM(relocation.r_info), other);
        TRY(add_pointer(image, object, relocation.r_offset, target + (uint64_t)relocation.r_addend,
                        false));
    }
    return NULL;
}

/* An even entry is an address. An odd one is a bitmap of the 63 words that follow the last. */
static struct error *apply_packed_relocations(struct tracer_image *image,
                                              const struct object *object, const Elf_Data *data)
{
    uint64_t next = 0;
    for (size_t at = 0; at + sizeof(next) <= data->d_size; at += sizeof(next)) {
        uint64_t entry;
        memcpy(&entry, (const char *)data->d_buf + at, sizeof(entry));
        bool is_bitmap = entry & 1;
        next = is_bitmap ? next : entry;
        for (unsigned bit = 0; bit < (is_bitmap ? 63U : 1U); bit++, next += sizeof(next)) {
            if (!is_bitmap || entry >> (bit + 1) & 1)
                TRY(add_pointer(image, object, next, object->start, true));
        }
    }
    return NULL;
}

static struct error *relocate(struct tracer_image *image, const struct object *object,
                              const struct object *other)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
            (header.sh_type != SHT_RELA && header.sh_type != SECTION_RELR))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        if (!data)
            return damaged(object);
        TRY(header.sh_type == SHT_RELA ? apply_relocations(image, object, other, data)
                                       : apply_packed_relocations(image, object, data));
    }
    return NULL;
}

static struct error *link_objects(struct tracer_image *image, struct object *tracer,
                                  struct object *library)
{
    TRY(open_object(tracer, &image->bytes));
    TRY(open_object(library, &image->bytes));
    TRY(relocate(image, tracer, library));
    TRY(relocate(image, library, tracer));
    GElf_Ehdr header;
    if (!gelf_getehdr(tracer->elf, &header) || !header.e_entry || header.e_entry >= tracer->size)
        return damaged(tracer);
    image->entry = header.e_entry;
    image->library = library->start;
    return NULL;
}

struct error *tracer_image_load(struct tracer_image *image)
{
    struct path tracer_path;
    Dl_info zydis;
    TRY(find_tracer(&tracer_path));
    if (!dladdr(dlsym(RTLD_DEFAULT, "ZydisDecoderInit"), &zydis))
        return error_create("the software source needs Zydis as a shared library");

    struct object objects[] = {{.path = tracer_path.text}, {.path = zydis.dli_fname}};
    struct error *error = link_objects(image, &objects[0], &objects[1]);
    for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
        elf_end(objects[i].elf);
        mapped_file_deinit(&objects[i].file);
    }
    return error;
}

void tracer_image_place(const struct tracer_image *image, uint64_t address, struct text *out)
{
    size_t start = out->size;
    text_add(out, image->bytes.data, image->bytes.size);
    for (size_t i = 0; !out->failed && i < image->pointers.count; i++) {
        char *word = out->data + start + image->pointers.items[i];
        uint64_t offset;
        memcpy(&offset, word, sizeof(offset));
        memcpy(word, &(uint64_t){address + offset}, sizeof(offset));
    }
}

void tracer_image_deinit(struct tracer_image *image)
{
    text_deinit(&image->bytes);
    vec_deinit(&image->pointers);
}
