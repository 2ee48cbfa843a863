#include "image/symbol_table.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

#include "image/names.h"

/* Back references let a short name expand without bound. Past this size it stays mangled. */
enum {
    DEMANGLED_MAX_SIZE = 1 << 18
};

struct sink {
    struct text *out;
    size_t limit;
    jmp_buf too_long;
};

static void collect(const char *piece, size_t size, void *context)
{
    struct sink *sink = context;
    text_add(sink->out, piece, size);
    if (sink->out->size > sink->limit || sink->out->failed)
        longjmp(sink->too_long, 1);
}

/* libiberty's callback forms work on the stack, so it is safe to jump out of them. */
static bool run_libiberty(int (*demangler)(const char *, int, demangle_callbackref, void *),
                          const char *name, int options, struct text *out)
{
    struct sink sink = {.out = out, .limit = out->size + DEMANGLED_MAX_SIZE};
    if (setjmp(sink.too_long))
        return false;
    return demangler(name, options, collect, &sink) != 0;
}

static bool demangle_rust(const char *name, struct text *out)
{
    return run_libiberty(rust_demangle_callback, name, DMGL_NO_OPTS, out);
}

static bool demangle_cxx(const char *name, struct text *out)
{
    return run_libiberty(cplus_demangle_v3_callback, name, DMGL_NO_OPTS, out);
}

/* For example, camlList__map$2b becomes List.map+ */
static bool demangle_ocaml(const char *name, struct text *out)
{
    static const char prefix[] = "caml";
    if (!has_prefix(name, prefix) || !isupper((unsigned char)name[strlen(prefix)]))
        return false;

    for (const char *next = name + strlen(prefix); *next; next++) {
        char character = *next;
        if (character == '_' && next[1] == '_') {
            character = '.';
            next++;
        } else if (character == '$' && isxdigit((unsigned char)next[1]) &&
                   isxdigit((unsigned char)next[2])) {
            character = (char)strtol((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 2;
        }
        text_add_char(out, character);
    }
    return true;
}

/* Adds the class of "Ljava/lang/String;" and returns what follows it, or NULL. */
static const char *add_java_class(const char *type, struct text *out)
{
    size_t length = strcspn(type, ";[()");
    if (type[0] != 'L' || type[length] != ';')
        return NULL;
    for (size_t i = 1; i < length; i++)
        text_add(out, type[i] == '/' ? "." : &type[i], 1);
    return type + length + 1;
}

static const char *java_primitive(char code)
{
    static const char codes[] = "BCDFIJSZ";
    static const char *const names[] = {"byte", "char", "double", "float",
                                        "int",  "long", "short",  "boolean"};
    const char *found = code ? strchr(codes, code) : NULL;
    return found ? names[found - codes] : NULL;
}

/* As in perf, the brackets of an array of objects go to the next primitive, if there is one. */
static bool add_java_parameters(const char *next, struct text *out)
{
    size_t dimensions = 0;
    for (const char *separator = ""; next && *next != ')'; separator = ", ") {
        for (; *next == '['; next++)
            dimensions++;
        text_add_string(out, separator);

        const char *primitive = java_primitive(*next);
        if (!primitive) {
            next = add_java_class(next, out);
            continue;
        }
        text_add_string(out, primitive);
        for (; dimensions; dimensions--)
            text_add_string(out, "[]");
        next++;
    }
    text_add_char(out, ')');
    return next != NULL;
}

/* perf's JVMTI agent writes Ljava/lang/String;charAt(I)C for java.lang.String.charAt(int). */
static bool demangle_java(const char *name, struct text *out)
{
    const char *method = add_java_class(name, out);
    size_t length = method ? strcspn(method, "();/[") : 0;
    if (!method || method[length] != '(')
        return false;
    if (isalpha((unsigned char)method[0]))
        text_add_char(out, '.');
    text_add(out, method, length + 1);
    return add_java_parameters(method + length + 1, out);
}

void demangle(const char *name, struct text *out)
{
    /* Rust's older names are valid C++ ones too, so Rust goes first. */
    static bool (*const languages[])(const char *, struct text *) = {
        demangle_rust,
        demangle_cxx,
        demangle_ocaml,
        demangle_java,
    };
    size_t start = out->size;
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++) {
        if (languages[i](name, out))
            return;
        out->size = start;
    }
    text_add_string(out, name);
}

/* libiberty refuses a name that is longer, because its use of the stack grows with the length. */
enum {
    LONGEST_PLAIN_NAME = 1024,
    STACK_FOR_EACH_BYTE = 1024,
    LEAST_STACK = 1 << 20,
};

struct cxx_job {
    const char *symbol;
    int options;
    struct text *out;
    bool is_done;
};

static void *run_cxx_job(void *context)
{
    struct cxx_job *job = context;
    job->is_done = run_libiberty(cplus_demangle_v3_callback, job->symbol, job->options, job->out);
    return NULL;
}

/* A long name gets a thread whose stack is large enough. */
static bool demangle_any_cxx(const char *symbol, int options, struct text *out)
{
    struct cxx_job job = {.symbol = symbol, .options = options | DMGL_NO_RECURSE_LIMIT, .out = out};
    size_t length = strlen(symbol);
    pthread_attr_t attributes;
    pthread_t thread;
    if (length <= LONGEST_PLAIN_NAME) {
        run_cxx_job(&job);
    } else if (length <= DEMANGLED_MAX_SIZE && pthread_attr_init(&attributes) == 0) {
        if (pthread_attr_setstacksize(&attributes, LEAST_STACK + length * STACK_FOR_EACH_BYTE) ==
                0 &&
            pthread_create(&thread, &attributes, run_cxx_job, &job) == 0)
            pthread_join(thread, NULL);
        pthread_attr_destroy(&attributes);
    }
    return job.is_done;
}

static void spell(const char *symbol, int cxx_options, struct text *out)
{
    struct text raw = {0};
    bool is_done = demangle_rust(symbol, &raw);
    if (!is_done && has_prefix(symbol, "_Z")) {
        raw.size = 0;
        is_done = demangle_any_cxx(symbol, cxx_options, &raw);
    }
    if (!is_done) {
        raw.size = 0;
        demangle(symbol, &raw);
    }
    text_add_escaped(out, text_string(&raw));
    out->failed |= raw.failed;
    text_deinit(&raw);
}

void spell_name(const char *symbol, struct text *out)
{
    spell(symbol, DMGL_NO_OPTS, out);
}

void spell_signature(const char *symbol, struct text *out)
{
    /* A clone has its function's signature. Rust's older names use dots, and end in 17h and a hash.
     */
    const char *suffix = strstr(symbol, "17h") ?: symbol;
    suffix += strcspn(suffix, ".@/");
    char *own = has_prefix(symbol, "_Z") ? strndup(symbol, (size_t)(suffix - symbol)) : NULL;
    spell(own ?: symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, out);
    free(own);
}
