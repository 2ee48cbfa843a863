#include "record/filter.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/command.h"
#include "record/entries.h"
#include "record/functions.h"
#include "record/runtimes.h"

struct place {
    const char *symbol; /* NULL for a number */
    uint64_t number;
    int choice;
};

struct range_syntax {
    struct place start;
    struct place end; /* a number is a size */
    const char *file;
};

static bool accept(const char **text, char character)
{
    *text += strspn(*text, " ");
    bool found = **text == character;
    *text += found;
    return found;
}

/* The brackets of a name such as add(int, int) may hold stops. Those of operator< are not closed.
 */
static size_t word_length(const char *text, const char *stops)
{
    size_t length = 0, depth = 0;
    for (; text[length] && (depth || !strchr(stops, text[length])); length++) {
        depth += strchr("(<", text[length]) != NULL;
        depth -= depth && strchr(")>", text[length]);
    }
    return depth ? strcspn(text, stops) : length;
}

static struct error *take_word(const char **text, const char *stops, const char *what,
                               struct arena *arena, const char **word)
{
    *text += strspn(*text, " ");
    size_t length = word_length(*text, stops);
    *word = arena_strndup(arena, *text, length);
    *text += length;
    if (!*word)
        return error_no_memory();
    return length ? NULL : error_create("expected %s", what);
}

static struct error *take_place(const char **text, struct arena *arena, struct place *place)
{
    const char *word;
    TRY(take_word(text, " ,/@#", "a symbol or a number", arena, &word));
    *place = (struct place){.choice = FUNCTION_ONLY};
    if (isdigit((unsigned char)*word))
        return parse_u64(word, &place->number) ? NULL : error_create("'%s' is not a number", word);
    place->symbol = word;
    if (!accept(text, '#'))
        return NULL;

    uint64_t choice = FUNCTION_GLOBAL;
    TRY(take_word(text, " ,/@", "a number or g after '#'", arena, &word));
    if (strcasecmp(word, "g") != 0 && (!parse_u64(word, &choice) || choice > INT32_MAX))
        return error_create("expected a number or g after '#'");
    place->choice = (int)choice;
    return NULL;
}

static struct error *take_range(const char **text, const char *file_stops, struct arena *arena,
                                struct range_syntax *range)
{
    *range = (struct range_syntax){0};
    TRY(take_place(text, arena, &range->start));
    if (accept(text, '/'))
        TRY(take_place(text, arena, &range->end));
    return accept(text, '@') ? take_word(text, file_stops, "a file after '@'", arena, &range->file)
                             : NULL;
}

static struct error *locate_with(const struct range_syntax *syntax,
                                 const struct function_list *functions, struct code_range *range)
{
    struct function found = {.offset = syntax->start.number};
    if (syntax->start.symbol)
        TRY(function_list_find(functions, syntax->start.symbol, syntax->start.choice, &found));
    range->offset = found.offset;
    range->size = syntax->end.number ? syntax->end.number : found.size;
    if (!syntax->end.symbol)
        return NULL;

    TRY(function_list_find(functions, syntax->end.symbol, syntax->end.choice, &found));
    if (found.offset < range->offset)
        return error_create("'%s' lies before the start of the range", syntax->end.symbol);
    range->size = found.offset + found.size - range->offset;
    return NULL;
}

/* A file that a process has mapped may have been deleted, or be in another mount namespace. */
static void name_as_mapped(const char *file, const struct stat *status, char path[PATH_MAX])
{
    struct stat found;
    if (realpath(file, path) && stat(path, &found) == 0 && found.st_ino == status->st_ino)
        return;
    ssize_t length = readlink(file, path, PATH_MAX - 1);
    if (length > 0)
        path[length] = '\0';
    else
        snprintf(path, PATH_MAX, "%s", file);
}

/* A NULL file is the kernel. */
static struct error *locate_in(const struct range_syntax *syntax, const char *file,
                               struct arena *arena, struct code_range *range)
{
    char path[PATH_MAX];
    struct stat status = {0};
    *range = (struct code_range){0};
    if (file) {
        if (stat(file, &status) != 0)
            return error_from_errno(errno, "cannot open %s", file);
        name_as_mapped(file, &status, path);
        range->inode = status.st_ino;
        range->path = arena_strndup(arena, path, sizeof(path));
        if (!range->path)
            return error_no_memory();
    }
    if (file && syntax->start.symbol && strcmp(syntax->start.symbol, "*") == 0) {
        range->size = (uint64_t)status.st_size;
        return NULL;
    }

    struct function_list functions = {0};
    struct error *error = NULL;
    if (syntax->start.symbol || syntax->end.symbol)
        error = function_list_load(file, &functions);
    if (!error)
        error = locate_with(syntax, &functions, range);
    function_list_deinit(&functions);
    return error;
}

static struct error *locate(const struct range_syntax *syntax, bool may_be_kernel,
                            struct record_request *request, struct code_range *range)
{
    struct arena *arena = &request->list.strings;
    if (syntax->file)
        return locate_in(syntax, syntax->file, arena, range);
    if (!syntax->start.symbol && !may_be_kernel)
        return error_create("a number is an offset in a file, which '@ FILE' must name");

    struct error *not_kernels = may_be_kernel ? locate_in(syntax, NULL, arena, range) : NULL;
    if (may_be_kernel && (!not_kernels || request->target.kind == TARGET_CPUS))
        return not_kernels;
    error_destroy(not_kernels);

    struct path program;
    if (request->target.tasks.count)
        path_format(&program, "/proc/%d/exe", request->target.tasks.items[0]);
    else if (request->command && request->target.kind == TARGET_COMMAND)
        TRY(command_find(request->command[0], &program));
    else
        return error_create("there is no program to look in; name one with '@ FILE'");
    return locate_in(syntax, program.text, arena, range);
}

/*
 * Adds the range of each function that a name in the source means. A NULL file is the program, and
 * `whole` is set to all of the file.
 */
static struct error *locate_named(const char *name, const char *file,
                                  struct record_request *request, struct code_range *whole,
                                  code_range_list *ranges)
{
    TRY(locate(&(struct range_syntax){.start.symbol = "*", .file = file}, false, request, whole));
    assert(whole->path); /* only the kernel has none */
    const char *module = basename(whole->path);
    if (has_prefix(name, module) && name[strlen(module)] == ':' && name[strlen(module) + 1] != ':')
        name += strlen(module) + 1;

    /* A running program may have been deleted, or be in another mount namespace. */
    struct path program;
    struct stat status;
    if (!file && request->target.tasks.count &&
        (stat(whole->path, &status) != 0 || status.st_ino != whole->inode))
        file = path_format(&program, "/proc/%d/exe", request->target.tasks.items[0]);
    struct function_entries entries = {0};
    struct error *error =
        function_entries_find(file ?: whole->path, name, request->notes, &entries);
    vec_for_each (entry, &entries.list) {
        struct code_range range = *whole;
        range.offset = entry->offset;
        range.size = entry->size;
        if (!error && !vec_push(ranges, range))
            error = error_no_memory();
    }
    vec_deinit(&entries.list);
    return error;
}

bool is_address_filter(const char *text)
{
    static const char *const actions[] = {"filter ", "stop ", "tracestop ", "start "};
    text += strspn(text, " ");
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        size_t length = strlen(actions[i]);
        /* A tracepoint may have a field of the same name, but an operator follows that. */
        if (strncmp(text, actions[i], length) == 0) {
            const char *next = text + length + strspn(text + length, " ");
            return !*next || !strchr("=!<>&~", *next);
        }
    }
    return false;
}

static struct error *check_filter(const struct record_request *request, const struct event *pt,
                                  const struct code_range *range)
{
    uint64_t most = pmu_capability(pt->pmu, "num_address_ranges");
    if (request->filters.count >= most) {
        return error_create("%s has %" PRIu64 " address filters, and no more",
                            pt->pmu->is_emulated ? "the software source" : "this CPU", most);
    }
    if (!range->size || range->offset + range->size < range->offset)
        return error_create("a range needs a size, as in 0x1000/0x80");
    if (range->path && request->target.kind == TARGET_CPUS)
        return error_create("the kernel filters by file only for tasks, and not with -a or -C");
    if (range->path && strpbrk(range->path, " ,\n"))
        return error_create("the path '%s' has a space or a comma, which a filter cannot hold",
                            range->path);
    return NULL;
}

static bool is_plain_name(const struct range_syntax *syntax)
{
    return syntax->start.symbol && syntax->start.choice == FUNCTION_ONLY && !syntax->end.symbol &&
           !syntax->end.number;
}

/* A symbol means what it does to perf. Any other name is looked for as in the source. */
static struct error *locate_all(const struct range_syntax *syntax, bool may_be_kernel,
                                struct record_request *request, code_range_list *ranges)
{
    struct code_range range;
    struct error *error = locate(syntax, may_be_kernel, request, &range);
    if (!error)
        return vec_push(ranges, range) ? NULL : error_no_memory();
    if (error_errno(error) != ENOENT || !is_plain_name(syntax) ||
        request->target.kind == TARGET_CPUS)
        return error;
    error_destroy(error);
    return locate_named(syntax->start.symbol, syntax->file, request, &range, ranges);
}

static struct error *add_filter(const char **text, struct event *pt, struct record_request *request)
{
    const char *action;
    struct address_filter filter = {.action = FILTER_TRACE};
    TRY(take_word(text, " ", "filter or tracestop", &request->list.strings, &action));
    if (strcmp(action, "stop") == 0 || strcmp(action, "tracestop") == 0)
        filter.action = FILTER_STOP;
    else if (strcmp(action, "filter") != 0)
        return error_create("Intel PT has 'filter' and 'tracestop', but no '%s'", action);

    struct range_syntax syntax;
    TRY(take_range(text, " ,", &request->list.strings, &syntax));
    code_range_list ranges = {0};
    struct error *error = locate_all(&syntax, !pt->attr.exclude_kernel, request, &ranges);
    for (size_t i = 0; !error && i < ranges.count; i++) {
        filter.range = ranges.items[i];
        error = check_filter(request, pt, &filter.range);
        if (error && ranges.count > 1)
            error =
                error_wrap(error, "'%s' means %zu functions", syntax.start.symbol, ranges.count);
        if (!error && !vec_push(&request->filters, filter))
            error = error_no_memory();
    }
    vec_deinit(&ranges);
    return error;
}

struct error *address_filters_describe(struct record_request *request)
{
    struct event *pt = event_list_pt(&request->list);
    vec_for_each (filter, &request->filters) {
        const struct code_range *range = &filter->range;
        pt->filter = request->filter_text = event_list_format(
            &request->list, "%s%s%s 0x%" PRIx64 "/0x%" PRIx64 "%s%s", pt->filter ? pt->filter : "",
            pt->filter ? "," : "", filter->action == FILTER_STOP ? "stop" : "filter", range->offset,
            range->size, range->path ? "@" : "", range->path ? range->path : "");
        TRY_ALLOC(pt->filter);
    }
    return NULL;
}

struct error *address_filters_add(const char *text, struct record_request *request)
{
    struct event *pt = event_list_pt(&request->list);
    if (!pt)
        return error_create("--filter '%s': an address filter needs an intel_pt event", text);
    struct error *error = NULL;
    for (const char *rest = text; !error && *rest; rest += strspn(rest, " ,"))
        error = add_filter(&rest, pt, request);
    return error ? error_wrap(error, "--filter '%s'", text) : NULL;
}

/*
 * A JIT compiler makes a function again at another address whenever it likes, and gives the old one
 * to other code, so a watch on an address from its map would miss calls and invent others.
 */
static struct error *explain_runtime(const char *name, const char *program, struct error *absence,
                                     const struct notes *notes)
{
    if (!absence) {
        notes_add(notes,
                  "--snapshot-at: '%s' is taken for a function of %s itself, since those of "
                  "the program that it runs cannot be watched",
                  name, program);
        return NULL;
    }
    return error_wrap(
        absence,
        "the code that %s makes may move, and so cannot be watched (use -S and send SIGUSR2)",
        program);
}

/* Adds every function that a name means. It may have spaces, as `add(int, int)` does. */
static struct error *find_named_points(const char *text, struct record_request *request)
{
    size_t length = strcspn(text, "@");
    const char *file = text[length] ? text + length + 1 + strspn(text + length + 1, " ") : NULL;
    while (length && text[length - 1] == ' ')
        length--;
    const char *name = arena_strndup(&request->list.strings, text, length);
    TRY_ALLOC(name);
    struct code_range whole = {0};
    struct error *error = locate_named(name, file, request, &whole, &request->snapshot.points);
    if (!file && whole.path && runtime_is_at(whole.path))
        return explain_runtime(name, basename(whole.path), error, request->notes);
    return error;
}

static struct error *find_point(const char *text, struct record_request *request)
{
    struct range_syntax syntax;
    if (request->target.kind == TARGET_CPUS)
        return error_create("it needs a command, -p or -t, and not -a or -C");
    /* An offset, or a choice such as "f #2", is read as in an address filter. */
    if (text[0] && !strchr("0123456789", text[0]) && !strchr(text, '#') && !strstr(text, " / "))
        return find_named_points(text, request);
    TRY(take_range(&text, "", &request->list.strings, &syntax));
    if (*text || syntax.end.symbol || syntax.end.number)
        return error_create("expected FUNCTION or FUNCTION@FILE");
    struct code_range point;
    TRY(locate(&syntax, false, request, &point));
    return vec_push(&request->snapshot.points, point) ? NULL : error_no_memory();
}

struct error *snapshot_point_find(const char *text, struct record_request *request)
{
    struct error *error = find_point(text, request);
    if (error)
        return error_wrap(error, "--snapshot-at '%s'", text);
    const struct snapshot_options *snapshot = &request->snapshot;
    if (request->source == RECORD_SOURCE_KERNEL && snapshot->points.count > 1) {
        notes_add(request->notes,
                  "--snapshot-at: '%s' means %zu functions, and on hardware only the one at offset "
                  "%#" PRIx64 " is watched; choose another by its parameters or its offset",
                  text, snapshot->points.count, snapshot->points.items[0].offset);
    }
    return NULL;
}
