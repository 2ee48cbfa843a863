#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_file.h"
#include "support.h"

static int enter_new_folder(void **state)
{
    char *folder = *state = strdup(P_tmpdir "/ptscope-XXXXXX");
    return !folder || !mkdtemp(folder) || chdir(folder) != 0;
}

/* Fails if a test has left anything but these. */
static int remove_folder(void **state)
{
    unlink("file");
    unlink("link");
    int result = rmdir(*state);
    free(*state);
    return result;
}

static void assert_reads(int fd, const char *expected)
{
    char bytes[32] = "";
    assert_int_equal(read(fd, bytes, sizeof(bytes) - 1), strlen(expected));
    assert_string_equal(bytes, expected);
    close(fd);
}

static void assert_holds(const char *path, const char *expected)
{
    assert_reads(open(path, O_RDONLY | O_CLOEXEC), expected);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status.st_mode;
}

static void assert_fails(struct error *error, const char *phrase)
{
    assert_non_null(error);
    assert_contains(error_message(error), phrase);
    error_destroy(error);
}

static void a_file_changes_only_on_success(void **state)
{
    (void)state;
    struct output_file file;
    assert_ok(output_file_save("file", "old", 3));
    assert_ok(output_file_init("file", &file));
    assert_ok(output_file_write(&file, "new", 3));
    assert_fails(output_file_finish(&file, error_create("given up")), "given up");
    assert_holds("file", "old");

    assert_ok(output_file_init("file", &file));
    assert_ok(output_file_write(&file, "new", 3));
    assert_holds("file", "old");
    assert_ok(output_file_finish(&file, NULL));
    assert_holds("file", "new");
    assert_int_equal(mode_of("file"), S_IFREG | 0600);
}

static void a_link_is_followed_only_for_the_user(void **state)
{
    (void)state;
    assert_int_equal(symlink("file", "link"), 0);
    assert_ok(output_file_save("./link", "one", 3));
    assert_true(S_ISLNK(mode_of("link")));
    assert_holds("file", "one");

    assert_ok(output_file_replace("link", "two", 3));
    assert_holds("link", "two");
    assert_holds("file", "one");
}

static void what_cannot_be_replaced_is_written_in_place(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("link", 0600), 0);
    int reader = open("link", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_ok(output_file_save("link", "piped", 5));
    assert_reads(reader, "piped");

    char path[32];
    assert_ok(output_file_save("file", "first ", 6));
    reader = open("file", O_RDWR | O_CLOEXEC);
    snprintf(path, sizeof(path), "/dev/fd/%d", reader);
    assert_ok(output_file_save(path, "second", 6));
    assert_reads(reader, "first second");
}

static void a_bad_place_is_refused_at_the_start(void **state)
{
    (void)state;
    assert_int_equal(symlink("link", "link"), 0);
    const struct {
        const char *path;
        int number;
    } cases[] = {{"", ENOENT}, {".", EISDIR}, {"no/file", ENOENT}, {"link", ELOOP}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct output_file file;
        struct error *error = output_file_init(cases[i].path, &file);
        assert_non_null(error);
        assert_fails(output_file_finish(&file, error), strerror(cases[i].number));
    }
}

#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(a_file_changes_only_on_success),
        IN_NEW_FOLDER(a_link_is_followed_only_for_the_user),
        IN_NEW_FOLDER(what_cannot_be_replaced_is_written_in_place),
        IN_NEW_FOLDER(a_bad_place_is_refused_at_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
