#include "image/dwarf_file.h"

#include "support.h"

/* Does what libdw does when malloc() fails. */
static struct error *run_out_of_memory(void *dwarf)
{
    Dwarf_OOM handler = dwarf_new_oom_handler(dwarf, NULL);
    handler();
    return NULL;
}

static struct error *must_not_be_called(void *context)
{
    (void)context;
    fail();
    return NULL;
}

static void lack_of_memory_in_libdw_is_an_error(void **state)
{
    (void)state;
    struct dwarf_file file;
    elf_version(EV_CURRENT);
    assert_ok(dwarf_file_init(&(struct binary){0}, &(struct binary){0}, &file));
    assert_ptr_equal(dwarf_file_read(&file, run_out_of_memory, file.supplement.dwarf),
                     error_no_memory());
    assert_ptr_equal(dwarf_file_read(&file, must_not_be_called, NULL), error_no_memory());

    /* No allocation did fail, so the handles can still be ended. */
    dwarf_end(file.main.dwarf);
    dwarf_end(file.supplement.dwarf);
    dwarf_file_deinit(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lack_of_memory_in_libdw_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
