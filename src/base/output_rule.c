/*
 * What becomes of a file that is in the way of an output.
 *
 *     in the way         ordinary output   bundle     recording
 *     an input           refused           refused    refused, or PATH.old if the policy allows
 *     a program          refused           refused    refused
 *     a recording        refused           refused    PATH.old
 *     a bundle           refused           PATH.old   PATH.old
 *     any other file     replaced          replaced   PATH.old
 *
 * As in perf, PATH.old holds one earlier version, so the one before that is dropped. If PATH.old is
 * an input, the output is refused. If it is something other than an earlier version of PATH, it is
 * kept as PATH.old.N.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"

enum {
    HEAD_SIZE = 512
};

/* The file at a path. For a recording in the folder form, the members describe its main file. */
struct occupant {
    bool exists; /* an empty file does not count */
    bool is_folder;
    bool is_input;
    enum file_type type;
};

/* Reads through gzip, which both a bundle and an export to pprof may use. */
static enum file_type read_type(const char *path, mode_t mode)
{
    static const struct {
        size_t offset;
        const char *bytes;
        enum file_type type;
    } signatures[] = {
        {0, "PERFILE2", FILE_RECORDING},
        {0, "2ELIFREP", FILE_RECORDING},
        {0, "PERFFILE", FILE_RECORDING},
        {0, "\x02\x82\x02\x82\x02\x82\x02\x82", FILE_RECORDING}, /* a raw trace */
        {0, ELFMAG, FILE_PROGRAM},
        {0, "DTiJ", FILE_PROGRAM},            /* a jitdump */
        {257, "ustar", FILE_BUNDLE},          /* tar */
        {0, "\x28\xb5\x2f\xfd", FILE_BUNDLE}, /* zstd */
        {0, "\3757zXZ", FILE_BUNDLE},         /* xz */
        {4, "1AY&SY", FILE_BUNDLE},           /* bzip2 */
    };
    char head[HEAD_SIZE] = "";
    gzFile file = gzopen(path, "re");
    gzread(file, head, sizeof(head));
    gzclose(file);
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++) {
        const char *bytes = signatures[i].bytes;
        if (memcmp(head + signatures[i].offset, bytes, strlen(bytes)) == 0)
            return signatures[i].type;
    }
    return (mode & S_IXUSR) && has_prefix(head, "#!") ? FILE_PROGRAM : FILE_ORDINARY;
}

static struct occupant find_occupant(const char *path)
{
    struct stat status;
    struct path main_file;
    if (stat(path, &status) != 0 || (S_ISREG(status.st_mode) && status.st_size == 0))
        return (struct occupant){0};

    struct occupant occupant = {.exists = true, .is_folder = S_ISDIR(status.st_mode)};
    if (occupant.is_folder)
        path = path_format(&main_file, "%s/data", path);
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        occupant.is_input = input_files_contain(&status);
        occupant.type = read_type(path, status.st_mode);
    }
    return occupant;
}

static bool has_kernel_copy(const char *folder)
{
    struct path path;
    return access(path_format(&path, "%s/kcore_dir", folder), F_OK) == 0;
}

static bool is_kept(const struct output_file *file, struct occupant occupant)
{
    return occupant.exists && (file->policy.type == FILE_RECORDING || occupant.type == FILE_BUNDLE);
}

struct error *output_rule_check(const struct output_file *file, const char *path)
{
    static const char *const descriptions[] = {
        [FILE_RECORDING] = "a recording",
        [FILE_BUNDLE] = "a bundle or another archive",
        [FILE_PROGRAM] = "a program",
    };
    struct occupant occupant = find_occupant(path);
    bool is_recording = file->policy.type == FILE_RECORDING;
    if (occupant.is_input && !(file->target && file->policy.may_displace_input))
        return error_create("%s is the input; name another output", file->name);
    if (occupant.is_folder && !(is_recording && has_kernel_copy(path)))
        return error_from_errno(EISDIR, "cannot create %s", file->name);
    if (occupant.type != FILE_ORDINARY && occupant.type != file->policy.type &&
        !(is_recording && occupant.type == FILE_BUNDLE)) {
        return error_create("%s is %s; name another output, or remove it first", file->name,
                            descriptions[occupant.type]);
    }

    struct path backup;
    if (is_kept(file, occupant) && find_occupant(path_format(&backup, "%s.old", path)).is_input) {
        return error_create("%s would be kept as %s, which is the input; name another output",
                            file->name, backup.text);
    }
    return NULL;
}

void remove_output(const char *path)
{
    static const char *const names[] = {"/kcore_dir/kcore", "/kcore_dir/kallsyms",
                                        "/kcore_dir/modules", "/kcore_dir", "/data"};
    struct path member;
    if (unlink(path) == 0 || errno != EISDIR)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        remove(path_format(&member, "%s%s", path, names[i]));
    rmdir(path);
}

static struct error *move(const char *from, const char *to)
{
    return rename(from, to) == 0 ? NULL : error_from_errno(errno, "cannot move %s to %s", from, to);
}

/*
 * Frees the path PATH.old for `successor`. A successor that is an input is being rewritten in
 * place, so the backup may be the only file that still has the original trace.
 */
static struct error *vacate_backup(const char *backup, struct occupant successor)
{
    struct occupant occupant = find_occupant(backup);
    bool is_earlier_version =
        occupant.type == successor.type ? !successor.is_input : occupant.type == FILE_ORDINARY;
    if (is_earlier_version && (!occupant.is_folder || has_kernel_copy(backup)))
        remove_output(backup);
    if (access(backup, F_OK) != 0)
        return NULL;

    struct path numbered;
    for (unsigned n = 1; access(path_format(&numbered, "%s.%u", backup, n), F_OK) == 0; n++)
        continue;
    return move(backup, numbered.text);
}

struct error *output_rule_apply(struct output_file *file)
{
    TRY(output_rule_check(file, file->target));
    struct occupant occupant = find_occupant(file->target);
    struct path backup;
    path_format(&backup, "%s.old", file->target);
    if (is_kept(file, occupant)) {
        TRY(vacate_backup(backup.text, occupant));
        TRY(move(file->target, backup.text));
    } else if (file->member_count) {
        unlink(file->target); /* A folder cannot be renamed over an empty file. */
    }
    struct error *error = output_file_take_target(file);
    if (error && is_kept(file, occupant))
        rename(backup.text, file->target);
    return error;
}
