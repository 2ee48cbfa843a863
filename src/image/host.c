#include "image/kernel_image.h"

#include <sys/auxv.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "image/binary.h"

struct build_id host_kernel_id(void)
{
    struct text notes = {0};
    error_destroy(lines_read("/sys/kernel/notes", &notes));
    struct build_id id = build_id_in_notes((struct code_bytes){(uint8_t *)notes.data, notes.size});
    text_deinit(&notes);
    return id;
}

bool host_runs_kernel(const struct perf_features *features, const struct build_id *kernel_id)
{
    if (kernel_id->size) {
        struct build_id id = host_kernel_id();
        return build_id_matches(&id, kernel_id);
    }
    struct utsname host;
    return features->os_release && uname(&host) == 0 &&
           strcmp(features->os_release, host.release) == 0 &&
           (!features->arch || strcmp(features->arch, host.machine) == 0);
}

struct code_bytes host_vdso(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the address as a number */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return (struct code_bytes){0};
    /* The whole file is mapped, and its section headers come last. */
    return (struct code_bytes){(const uint8_t *)header,
                               header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}
