#include "actions.h"

#include <errno.h>

#include "system_calls.h"

/* The kernel's, which the C library does not name. */
#define SA_RESTORER 0x04000000U
#define SA_EXPOSE_TAGBITS 0x00000800U

#define KNOWN_FLAGS                                                                                \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER |             \
     SA_RESETHAND | SA_RESTORER | SA_EXPOSE_TAGBITS)
#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

struct actions process_actions;

static long kernel_action(int signal, const struct action *action, struct action *old)
{
    return system_call(SYS_rt_sigaction, signal, action, old, sizeof(action->mask));
}

static bool is_taken_over(int signal, const struct action *action)
{
    return action_has_handler(action) ||
           (action->handler == (uint64_t)SIG_DFL && (SIGNAL_BIT(signal) & FAULT_SIGNALS));
}

/* Every signal is blocked on entry to stub_signal, which then works out the handler's own mask. */
static void install(int signal, const struct action *action)
{
    struct action ours = {
        .handler = (uint64_t)stub_signal,
        .flags = (action->flags & ~(uint64_t)SA_RESETHAND) | SA_SIGINFO | SA_RESTORER,
        .restorer = action->restorer,
        .mask = UINT64_MAX,
    };
    if (!action_has_handler(action)) {
        ours.flags |= SA_ONSTACK;
        ours.restorer = (uint64_t)stub_restorer;
    }
    kernel_action(signal, is_taken_over(signal, action) ? &ours : action, NULL);
}

void actions_take_over(struct actions *actions)
{
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        struct action *action = &actions->entries[signal - 1];
        kernel_action(signal, NULL, action);
        if (is_taken_over(signal, action))
            install(signal, action);
    }
}

/* A thread that has already left may have installed another since. */
void actions_give_back_one(const struct actions *actions, int signal)
{
    struct action current = {0};
    kernel_action(signal, NULL, &current);
    if (current.handler == (uint64_t)stub_signal)
        kernel_action(signal, &actions->entries[signal - 1], NULL);
}

void actions_give_back(const struct actions *actions)
{
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        if (signal != SIGILL || !process.has_emulated_ptwrite)
            actions_give_back_one(actions, signal);
    }
}

void actions_begin_step(struct actions *actions)
{
    lock_acquire(&process.lock);
    actions->stepping_threads++;
    if (actions->entries[SIGTRAP - 1].handler == (uint64_t)SIG_IGN)
        install(SIGTRAP, &(struct action){0});
    lock_release(&process.lock);
}

void actions_end_step(struct actions *actions)
{
    const struct action *action = &actions->entries[SIGTRAP - 1];
    lock_acquire(&process.lock);
    if (--actions->stepping_threads == 0 && action->handler == (uint64_t)SIG_IGN)
        install(SIGTRAP, action);
    lock_release(&process.lock);
}

struct action actions_deliver(struct actions *actions, int signal)
{
    struct action *action = &actions->entries[signal - 1];
    struct action delivered = *action;
    if (action_has_handler(action) && (action->flags & SA_RESETHAND)) {
        action->handler = (uint64_t)SIG_DFL;
        install(signal, action);
    }
    return delivered;
}

long actions_change(struct thread *thread)
{
    int signal = (int)REGISTER(thread, RDI);
    const struct action *wanted = pointer_to(REGISTER(thread, RSI));
    struct action *old = pointer_to(REGISTER(thread, RDX));
    if (signal < 1 || signal > SIGNAL_COUNT || (SIGNAL_BIT(signal) & UNBLOCKABLE) ||
        REGISTER(thread, R10) != sizeof(wanted->mask))
        return system_call_make(thread);
    if (wanted && !memory_is_readable((uint64_t)wanted, sizeof(*wanted)))
        return -EFAULT;

    lock_acquire(&process.lock);
    struct action *action = &thread->actions->entries[signal - 1];
    struct action previous = *action;
    if (wanted) {
        *action = (struct action){wanted->handler, wanted->flags & KNOWN_FLAGS, wanted->restorer,
                                  wanted->mask & ~UNBLOCKABLE};
        install(signal, action);
    }
    lock_release(&process.lock);

    long result = old ? kernel_action(signal, NULL, old) : 0; /* which checks the pointer */
    if (old && !result)
        *old = previous;
    return result;
}
