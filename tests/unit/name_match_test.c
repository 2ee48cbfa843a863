/* Which names of functions fit what a user types, in each language. */
#include "image/names.h"

#include "support.h"

#define DUMPS "py::dumps:/usr/lib/python3.12/json/__init__.py"
#define SERVE "py::Server.serve:/srv/shop/app.py"

static void typed_names_fit_as_the_manual_says(void **state)
{
    (void)state;
    static const struct {
        const char *name, *typed;
        enum name_fit fit;
    } cases[] = {
        {"add.isra.0", "add", FIT_EXACT},
        {"add$1.isra.0", "add$1", FIT_EXACT},
        {"add$one.constprop.0", "one", FIT_NONE},
        {"Sum::add<int>", "add", FIT_LOOSE},
        {"Sum::add<int>", "add<long>", FIT_NONE},
        {"<r::Sum as r::Add>::add", "Sum::add", FIT_LOOSE},
        {"<r::Sum as r::Add>::add", "Add::add", FIT_LOOSE},
        {"r::total::<f64>", "total<f64>", FIT_LOOSE},
        {"go/scanner.(*Scanner).Scan", "Scanner.Scan", FIT_LOOSE},
        {"JS:*handle /srv/app.js:1:16", "handle", FIT_EXACT},
        {"JS:*$handle /srv/app.js:1:16", "handle", FIT_NONE},
        {"void A.handle(java.lang.String)", "A.handle(String)", FIT_EXACT},
        {"void A.handle(java.lang.String)", "A.handle(int)", FIT_NONE},
        {"long A$Inner.work(int)", "A$Inner.work", FIT_EXACT},
        {"long A$Inner.work(int)", "A.Inner.work", FIT_EXACT},
        {"long A$Inner.work(int)", "Inner.work", FIT_LOOSE},
        {"long A$Inner.work(int)", "A.work", FIT_NONE},
        {DUMPS, "dumps", FIT_EXACT},
        {DUMPS, "json.dumps", FIT_LOOSE},
        {DUMPS, "pickle.dumps", FIT_NONE},
        {SERVE, "Server.serve", FIT_EXACT},
        {SERVE, "shop.app.Server.serve", FIT_LOOSE},
        {SERVE, "app.serve", FIT_NONE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        enum name_fit fit = name_fit(cases[i].name, cases[i].name, cases[i].typed);
        if (fit != cases[i].fit)
            fail_msg("'%s' fits '%s' as %d", cases[i].typed, cases[i].name, fit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_names_fit_as_the_manual_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
