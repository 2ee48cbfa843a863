#include "record/runtimes.h"

#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "record/command.h"

static const struct runtime {
    const char *program;
    const char *variable; /* it may hold the flags too */
    const char *signs[2]; /* a word with either of these asks for names */
    const char *flags;
} runtimes[] = {
    {"node",
     "NODE_OPTIONS",
     {"--perf-basic-prof", "--perf-prof"},
     "--perf-basic-prof --interpreted-frames-native-stack"},
    {"java",
     "JAVA_TOOL_OPTIONS",
     {"+DumpPerfMapAtExit", "libperf-jvmti"},
     "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {"python3.", "PYTHONPERFSUPPORT", {"perf", "1"}, "-X perf"},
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

static bool asks_for_names(const struct runtime *runtime, char *const *command)
{
    const char *setting = getenv(runtime->variable) ?: "";
    bool asks = strstr(setting, runtime->signs[0]) || strstr(setting, runtime->signs[1]);
    for (char *const *word = command + 1; *word && !asks; word++)
        asks = strstr(*word, runtime->signs[0]) ||
               ((*word)[0] == '-' && strstr(*word, runtime->signs[1]));
    return asks;
}

void runtime_note_missing_map(char *const *command, const struct notes *notes)
{
    struct path found, real;
    struct error *error = command_find(command[0], &found);
    bool is_found = !error && realpath(found.text, real.text);
    error_destroy(error);
    for (size_t i = 0; is_found && i < ARRAY_SIZE(runtimes); i++) {
        const char *name = basename(real.text);
        if (is_runtime(&runtimes[i], name) && !asks_for_names(&runtimes[i], command))
            notes_add(notes, "%s will not name the program's own functions; add %s", name,
                      runtimes[i].flags);
    }
}
