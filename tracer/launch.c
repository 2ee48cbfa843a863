/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "launch.h"

#include "channel.h"
#include "record/software/obstacle.h"

/* Declares the core's function as REAL(name), and begins the definition of its replacement. */
#define REAL(name) __real_vgPlain_##name
#define REPLACE(type, name, ...)                                                                   \
    type REAL(name)(__VA_ARGS__);                                                                  \
    type __wrap_vgPlain_##name(__VA_ARGS__);                                                       \
    type __wrap_vgPlain_##name(__VA_ARGS__)

/* What /proc/self/exe would lead to in the program, had the kernel started it. */
static char own_program[TRACER_PATH_SIZE];

static const char *option_at(Word index)
{
    return *(const char **)VG_(indexXA)(VG_(args_for_valgrind), index);
}

/* The count of options if there is no such one. */
static Word find_option(const char *prefix)
{
    Word index = 0;
    while (index < VG_(sizeXA)(VG_(args_for_valgrind)) &&
           VG_(strncmp)(option_at(index), prefix, VG_(strlen)(prefix)) != 0)
        index++;
    return index;
}

const char *launch_option(const char *prefix)
{
    Word index = find_option(prefix);
    if (index == VG_(sizeXA)(VG_(args_for_valgrind)))
        return NULL;
    return option_at(index) + VG_(strlen)(prefix);
}

/* What cannot be read is left as zeros: the exec itself will report it. */
static struct program_file examine(const char *path)
{
    struct program_file file = {0};
    struct vg_stat status;
    if (sr_isError(VG_(stat)(path, &status)) || !VKI_S_ISREG(status.mode))
        return file;
    file.mode = status.mode;
    file.has_capabilities =
        system_call(__NR_getxattr, (long)path, (long)PROGRAM_CAPABILITIES_ATTRIBUTE, 0, 0) >= 0;
    int fd = VG_(fd_open)(path, VKI_O_RDONLY, 0);
    if (fd >= 0) {
        VG_(read)(fd, &file.header, sizeof(file.header));
        VG_(close)(fd);
    }
    return file;
}

static void remember_own_program(const char *path)
{
    int fd = VG_(fd_open)(path, VKI_O_RDONLY, 0);
    if (fd < 0)
        return;
    char link[32];
    VG_(sprintf)(link, "/proc/self/fd/%d", fd);
    VG_(readlink)(link, own_program, sizeof(own_program) - 1);
    VG_(close)(fd);
}

/* The core loads the file that this returns, and then takes argv[0] from args_the_exename. */
REPLACE(const HChar *, find_executable, const HChar *name)
{
    const char *program = launch_option(TRACER_OPTION_PROGRAM);
    const char *argv0 = launch_option(TRACER_OPTION_ARGV0);
    if (!program || !argv0)
        return REAL(find_executable)(name);
    remember_own_program(program);
    struct program_file file = examine(program);
    if (program_is_elf(&file))
        VG_(args_the_exename) = argv0;
    return program;
}

/* The tracer is its own launcher, and has no folder of libraries. */
REPLACE(HChar *, getenv, const HChar *name)
{
    static char launcher[] = "/proc/thread-self/exe"; /* the first thread may have ended */
    if (VG_(strcmp)(name, "VALGRIND_LAUNCHER") == 0)
        return launcher;
    return VG_(strcmp)(name, "VALGRIND_LIB") == 0 ? NULL : REAL(getenv)(name);
}

/* Only exec calls these two, to take Valgrind's variables out and to put one back in. */
REPLACE(void, env_remove_valgrind_env_stuff, HChar **list, Bool copies, void (*release)(void *))
{
    (void)list, (void)copies, (void)release;
}

REPLACE(HChar **, env_setenv, HChar ***list, const HChar *name, const HChar *value)
{
    (void)name, (void)value;
    return *list;
}

/* The core keeps its /proc/self/cmdline in a file, and would give up without a writable TMPDIR. */
REPLACE(Int, mkstemp, const HChar *name, HChar *path)
{
    long fd = system_call(__NR_memfd_create, (long)name, 0, 0, 0);
    if (fd < 0)
        return REAL(mkstemp)(name, path);
    path[0] = '\0';
    return VG_(safe_fd)((Int)fd);
}

REPLACE(Int, unlink, const HChar *path)
{
    return *path ? REAL(unlink)(path) : 0;
}

/* The tracer names no symbols, and reading debug information would triple its start-up. */
REPLACE(ULong, di_notify_mmap, Addr address, Bool allows_own_files, Int fd)
{
    (void)address, (void)allows_own_files, (void)fd;
    return 0;
}

static void add_option(const char *option)
{
    VG_(addToXA)(VG_(args_for_valgrind), &option);
}

/* `text` holds the option until the next attempt to exec. */
static void add_option_with_value(const char *prefix, const char *value, char **text)
{
    *text = VG_(realloc)("ptscope.option", *text, VG_(strlen)(prefix) + VG_(strlen)(value) + 1);
    VG_(sprintf)(*text, "%s%s", prefix, value);
    add_option(*text);
}

/* The core passes its own options on to the next tracer. */
static void pass_options_on(const char *program, const char *argv0)
{
    static char *program_option;
    static char *argv0_option;
    XArray *options = VG_(args_for_valgrind);
    VG_(dropTailXA)(options, VG_(sizeXA)(options) - find_option(TRACER_OPTION_DESCRIPTORS));
    add_option(channel_pass_on());
    add_option_with_value(TRACER_OPTION_PROGRAM, program, &program_option);
    add_option_with_value(TRACER_OPTION_ARGV0, argv0, &argv0_option);
    add_option("--");
}

/* Called at each exec. A program that is not traced runs natively. */
REPLACE(Bool, should_we_trace_this_child, const HChar *path, const HChar **argv)
{
    if (VG_(strcmp)(path, "/proc/self/exe") == 0)
        path = own_program;
    struct program_file file = examine(path);
    enum program_obstacle obstacle = program_obstacle(&file);
    if (obstacle == OBSTACLE_NONE && (!session->finished || path == own_program)) {
        pass_options_on(path, argv ? argv[0] : "");
        return True;
    }
    channel_send((struct tracer_message){.type = TRACER_UNTRACED_EXEC, .obstacle = obstacle}, path,
                 VG_(strlen)(path));
    channel_withhold();
    return False;
}

/* Takes an entry out of the environment. The auxiliary vector must still follow it directly. */
static void remove_variable(HChar **entry)
{
    const UWord *end = VG_(client_auxv);
    while (end[0] != AT_NULL)
        end += 2;
    end += 2;
    VG_(memmove)(entry, entry + 1, (Addr)end - (Addr)(entry + 1));
    VG_(client_auxv)--;
}

void launch_restore_environment(void)
{
    static const char prefix[] = "LD_PRELOAD=";
    for (HChar **entry = VG_(client_envp); *entry; entry++) {
        if (VG_(strncmp)(*entry, prefix, sizeof(prefix) - 1) != 0)
            continue;
        const char *users_part = VG_(strchr)(*entry, ':');
        if (!users_part) {
            remove_variable(entry);
            return;
        }
        VG_(memmove)(*entry + sizeof(prefix) - 1, users_part + 1, VG_(strlen)(users_part));
    }
}
