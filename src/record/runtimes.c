#include "record/runtimes.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "image/catalog.h"
#include "record/command.h"
#include "record/proc_status.h"

static const struct runtime {
    const char *program;
    const char *variable; /* it may hold the flags too */
    const char *signs[3]; /* any of these, in the arguments or in VARIABLE=VALUE, asks for names */
    const char *flags;
    bool has_jcmd; /* which can ask it while it runs */
} runtimes[] = {
    {"node",
     "NODE_OPTIONS",
     {"--perf-basic-prof", "--perf-prof"},
     "--perf-basic-prof --interpreted-frames-native-stack",
     false},
    {"java",
     "JAVA_TOOL_OPTIONS",
     {"+DumpPerfMapAtExit", "libperf-jvmti"},
     "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
     true},
    {"python3.", "PYTHONPERFSUPPORT", {" -X perf", " -Xperf", "PERFSUPPORT=1"}, "-X perf", false},
};

enum {
    FIRST_PYTHON_WITH_NAMES = 12
};

static bool is_runtime(const struct runtime *runtime, const char *name)
{
    if (!strchr(runtime->program, '.'))
        return strcmp(name, runtime->program) == 0;
    return has_prefix(name, runtime->program) &&
           strtol(name + strlen(runtime->program), NULL, 10) >= FIRST_PYTHON_WITH_NAMES;
}

static const struct runtime *runtime_at(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
        if (is_runtime(&runtimes[i], basename(path)))
            return &runtimes[i];
    }
    return NULL;
}

bool runtime_is_at(const char *path)
{
    return runtime_at(path) != NULL;
}

static bool asks_for_names(const struct runtime *runtime, const char *settings)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtime->signs); i++) {
        if (runtime->signs[i] && strstr(settings, runtime->signs[i]))
            return true;
    }
    return false;
}

/* The software source saves generated code as it runs, but the CPU's trace has none of it. */
static void check_code_source(const struct record_request *request, const char *program)
{
    if (request->source == RECORD_SOURCE_KERNEL && event_list_pt(&request->list)) {
        notes_add(request->notes,
                  "the code that %s generates can be decoded only from a jitdump with TSC times; "
                  "without one, use --source=software",
                  basename(program));
    }
}

static void check_command(const struct record_request *request)
{
    char *const *command = request->command;
    struct path found, real;
    struct error *error = command_find(command[0], &found);
    const struct runtime *runtime =
        !error && realpath(found.text, real.text) ? runtime_at(real.text) : NULL;
    error_destroy(error);
    if (!runtime)
        return;
    check_code_source(request, real.text);
    struct text settings = {0};
    text_printf(&settings, "%s=%s", runtime->variable, getenv(runtime->variable) ?: "");
    for (char *const *word = command + 1; *word; word++)
        text_printf(&settings, " %s", *word);
    if (!asks_for_names(runtime, text_string(&settings))) {
        notes_add(request->notes, "%s will not name the program's own functions; add %s",
                  basename(real.text), runtime->flags);
    }
    text_deinit(&settings);
}

/* A runtime that names its code as it makes it has a perf map by now, or has mapped a jitdump. */
static bool has_named_code(int32_t pid)
{
    struct path path;
    if (is_regular_file(path_format(&path, "/proc/%d/root" PERF_MAP_PATH, pid, procfs_own_id(pid))))
        return true;
    struct text maps = {0};
    error_destroy(lines_read(path_format(&path, "/proc/%d/maps", pid), &maps));
    const char *dump = strstr(text_string(&maps), "/jit-");
    bool has_dump = dump && strstr(dump, ".dump");
    text_deinit(&maps);
    return has_dump;
}

static void check_process(const struct record_request *request, int32_t pid)
{
    const struct notes *notes = request->notes;
    struct path link, program = {0};
    bool is_known = readlink(path_format(&link, "/proc/%d/exe", pid), program.text,
                             sizeof(program.text) - 1) > 0;
    const struct runtime *runtime = is_known ? runtime_at(program.text) : NULL;
    if (runtime)
        check_code_source(request, program.text);
    if (!runtime || has_named_code(pid))
        return;
    if (runtime->has_jcmd) {
        notes_add(notes,
                  "process %d has not named the program's own functions; run `jcmd %d "
                  "Compiler.perfmap` before the recording ends",
                  pid, pid);
    } else {
        notes_add(notes, "process %d does not name the program's own functions; start it with %s",
                  pid, runtime->flags);
    }
}

void runtime_note_missing_maps(const struct record_request *request)
{
    if (request->command && request->target.kind == TARGET_COMMAND)
        check_command(request);
    if (request->target.kind == TARGET_PROCESSES) {
        vec_for_each (pid, &request->target.tasks)
            check_process(request, *pid);
    }
}
