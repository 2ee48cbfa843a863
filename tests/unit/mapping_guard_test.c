/* One test only, since cmocka puts back its own handler of SIGBUS after each. */
#include "base/mapping_guard.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "support.h"

enum {
    PAGE = 64 << 10, /* a multiple of any machine's */
    FILE_SIZE = 2 * PAGE,
};

static sigjmp_buf rescue;

static void on_bus_error(int number)
{
    siglongjmp(rescue, number);
}

static uint8_t byte_at(const uint8_t *data, size_t offset)
{
    return *(const volatile uint8_t *)&data[offset];
}

static int create_file(void)
{
    int fd = memfd_create("test", 0);
    assert_int_equal(pwrite(fd, "a", 1, 0), 1);
    assert_int_equal(pwrite(fd, "z", 1, FILE_SIZE - 1), 1);
    return fd;
}

static void only_our_own_lost_pages_become_zeros(void **state)
{
    (void)state;
    signal(SIGBUS, on_bus_error);
    mapping_guard_install(NULL);
    int fd = create_file(), other_fd = create_file();
    struct mapped_file file, other;
    assert_null(mapped_file_init_on(fd, "the\033file", &file));
    assert_null(mapped_file_init_on(other_fd, "the other", &other));
    uint8_t *foreign = mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_int_equal(ftruncate(fd, PAGE), 0);

    if (!sigsetjmp(rescue, true))
        fail_msg("the program's own mapping gave %d", byte_at(foreign, PAGE));
    assert_false(mapping_guard_has_losses());

    if (sigsetjmp(rescue, true))
        fail_msg("the signal was passed on");
    assert_int_equal(byte_at(file.data, FILE_SIZE - 1), 0);
    assert_int_equal(byte_at(file.data, 0), 'a');
    assert_null(mapping_guard_check(other.data));
    struct error *error = mapping_guard_blame(file.data, error_create("it is all zeros"));
    assert_non_null(strstr(error_message(error), "cannot read the\\x1bfile: it shrank"));
    error_destroy(error);

    mapped_file_deinit(&file);
    assert_false(mapping_guard_has_losses());
    mapped_file_deinit(&other);
    munmap(foreign, FILE_SIZE);
    close(fd);
    close(other_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_our_own_lost_pages_become_zeros)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
