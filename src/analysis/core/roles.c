#include "analysis/core/function.h"

#include <string.h>

/* Names are matched without their leading underscores. A final '*' matches anything. */
static const struct {
    const char *pattern;
    enum function_role role;
} known_functions[] = {
    /* Retpolines and return thunks, from GCC, clang and the kernel. */
    {"x86_indirect_*", ROLE_STUB},
    {"x86_return_thunk", ROLE_STUB},
    {"its_return_thunk", ROLE_STUB},
    {"llvm_retpoline_*", ROLE_STUB},
    {"llvm_external_retpoline_*", ROLE_STUB},

    /* The trampolines of the kernel's static calls. */
    {"SCT__*", ROLE_STUB},

    {"setjmp", ROLE_SETS_JUMP},
    {"sigsetjmp", ROLE_SETS_JUMP},
    {"getcontext", ROLE_SETS_JUMP},

    {"longjmp", ROLE_UNWINDS},
    {"siglongjmp", ROLE_UNWINDS},
    {"libc_siglongjmp", ROLE_UNWINDS},
    {"longjmp_chk", ROLE_UNWINDS},
    {"Unwind_RaiseException", ROLE_UNWINDS},
    {"Unwind_Resume", ROLE_UNWINDS},
    {"Unwind_Resume_or_Rethrow", ROLE_UNWINDS},
    {"Unwind_ForcedUnwind", ROLE_UNWINDS},

    /* The C library, and Boost.Context. */
    {"swapcontext", ROLE_SWITCHES},
    {"setcontext", ROLE_SWITCHES},
    {"jump_fcontext", ROLE_SWITCHES},
    {"ontop_fcontext", ROLE_SWITCHES},

    /* The JVM's, on the way to a method. */
    {"vtable stub", ROLE_STUB},
    {"itable stub", ROLE_STUB},
    {"I2C/C2I adapters*", ROLE_STUB},

    /* V8. */
    {"Builtins_DeoptimizationEntry_*", ROLE_REBUILDS},
    {"Builtins_NotifyDeoptimized", ROLE_REBUILDS},
    {"Builtins_InterpreterOnStackReplacement*", ROLE_REBUILDS},
    {"Builtins_BaselineOnStackReplacement", ROLE_REBUILDS},
    {"Builtins_InterpreterEnterAt*", ROLE_ENTERS_INTERPRETER},
    {"Builtins_BaselineOrInterpreterEnterAt*", ROLE_ENTERS_INTERPRETER},

    /* Go. */
    {"gogo", ROLE_SCHEDULES},
    {"runtime.gogo", ROLE_SCHEDULES},
    {"runtime.gogo.abi0", ROLE_SCHEDULES},
    {"runtime.mcall", ROLE_YIELDS},
    {"runtime.morestack", ROLE_YIELDS},
    {"runtime.morestack.abi0", ROLE_YIELDS},
};

static bool matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    return pattern[length - 1] == '*' ? strncmp(pattern, name, length - 1) == 0
                                      : strcmp(pattern, name) == 0;
}

enum function_role role_of_name(const char *name)
{
    name += strspn(name, "_");
    for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
        if (matches(known_functions[i].pattern, name))
            return known_functions[i].role;
    }
    return ROLE_PLAIN;
}
