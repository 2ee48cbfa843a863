#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <getopt.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "base/text.h"

#define TARGET_OPTION "--target="

enum {
    MOST_OUTPUT = 1 << 20,
    MOST_WORDS = 32,
    PAGE = 4096,
};

static const struct target {
    const char *name;
    void (*run)(struct cursor input);
} targets[] = {
    {"bundle", fuzz_bundle},   {"config", fuzz_config},     {"events", fuzz_events},
    {"flow", fuzz_flow},       {"jitdump", fuzz_jitdump},   {"packets", fuzz_packets},
    {"partial", fuzz_partial}, {"perfdata", fuzz_perfdata},
};

/* libFuzzer's entry points take no context. */
static struct {
    const struct target *target;
    struct path scratch;
    int scratch_fd;
    int start_fd;       /* the folder that libFuzzer's arguments are relative to */
    const char *output; /* a mapping of standard output */
} fuzzer;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);
int __wrap_munmap(void *address, size_t size);

/* libtraceevent drops a token of some damaged formats, where no caller can free it. */
const char *__lsan_default_suppressions(void)
{
    return "leak:tep_parse_event\n";
}

/* By itself, ASan lets a parser read from the end of a mapped file to the end of its page. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    char *data = __real_mmap(address, size, protection, flags, fd, offset);
    if (data != MAP_FAILED && fd >= 0)
        ASAN_POISON_MEMORY_REGION(data + size, ROUND_UP(size, PAGE) - size);
    return data;
}

int __wrap_munmap(void *address, size_t size)
{
    size_t whole_pages = size - size % PAGE;
    ASAN_UNPOISON_MEMORY_REGION((char *)address + whole_pages, ROUND_UP(size, PAGE) - whole_pages);
    return __real_munmap(address, size);
}

/* Standard error is closed to the targets, but not to the sanitizers. */
void fail(const char *property)
{
    __sanitizer_report_error_summary(property);
    abort();
}

bool succeeds(struct error *error)
{
    bool is_success = !error;
    error_destroy(error);
    return is_success;
}

void put_file(const char *name, const void *data, size_t size)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    REQUIRE(fd >= 0 && succeeds(write_all(fd, data, size, name)));
    close(fd);
}

uint8_t take_choice(struct cursor *input)
{
    return input->size ? input->data[--input->size] : 0;
}

struct outcome run_ptscope(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    char *words[MOST_WORDS + 1] = {"ptscope"};
    int count = 1;
    for (char *rest = line; count < MOST_WORDS && (words[count] = strtok_r(rest, " ", &rest));)
        count++;

    __fpurge(stdout);
    rewind(stdout);
    optind = 0;
    int status = ptscope_main(count, words);
    REQUIRE(status != 129); /* a mistake in a target's command line would leave nothing tested */
    size_t size = (size_t)lseek(STDOUT_FILENO, 0, SEEK_CUR);
    return (struct outcome){status, hash_bytes(fuzzer.output, size)};
}

static void capture_output(void)
{
    int fd = memfd_create("output", MFD_ALLOW_SEALING);
    REQUIRE(ftruncate(fd, MOST_OUTPUT) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0);
    fuzzer.output = mmap(NULL, MOST_OUTPUT, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(fuzzer.output != MAP_FAILED && dup2(fd, STDOUT_FILENO) == STDOUT_FILENO);
    close(fd);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(fuzzer.scratch.text, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

/* It is also the home, so that the user's configuration and build-id cache play no part. */
static void create_scratch(void)
{
    path_format(&fuzzer.scratch, "%s/ptscope-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(mkdtemp(fuzzer.scratch.text) && atexit(remove_scratch) == 0);
    fuzzer.scratch_fd = open(fuzzer.scratch.text, O_PATH);
    fuzzer.start_fd = open(".", O_PATH);
    setenv("HOME", fuzzer.scratch.text, true);
    unsetenv("DEBUGINFOD_URLS");
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *first = *argc > 1 ? (*argv)[1] : "";
    bool is_named = has_prefix(first, TARGET_OPTION);
    for (size_t i = 0; is_named && i < ARRAY_SIZE(targets); i++) {
        if (strcmp(first + strlen(TARGET_OPTION), targets[i].name) == 0)
            fuzzer.target = &targets[i];
    }
    if (!fuzzer.target) {
        fputs("usage: fuzzer " TARGET_OPTION "NAME [LIBFUZZER OPTION]... [INPUT]...\n", stderr);
        exit(EXIT_FAILURE);
    }
    create_scratch();
    capture_output();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    REQUIRE(fchdir(fuzzer.scratch_fd) == 0);
    fuzzer.target->run(cursor_over(data, size));
    REQUIRE(fchdir(fuzzer.start_fd) == 0);
    return 0;
}
