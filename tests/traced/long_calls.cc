// Calls `handle` 200 times, in one of several ways. One of the calls sleeps for 300 ms.
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#define SEPARATE extern "C" __attribute__((noipa))

static std::string mode;
static std::jmp_buf escape;
static ucontext_t scheduler, coroutine;
static volatile unsigned sink;
static volatile bool is_done;
static int request;

SEPARATE void work(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        sink = sink % 3 ? sink + i : sink / 2;
}

SEPARATE void finish()
{
    if (request == 150 && mode == "works_long")
        work(5000000);
    if (request == 150 && mode == "outlasts_the_ring")
        work(12000000);
    if (request == 150 && mode != "parks")
        usleep(300000);
    if (mode == "throws")
        throw std::runtime_error("refused");
    if (mode == "jumps")
        std::longjmp(escape, 1);
    if (mode == "parks")
        swapcontext(&coroutine, &scheduler);
}

// `finish` is a tail call.
SEPARATE void handle(int depth)
{
    work(100);
    if (mode == "recurses" && depth) {
        handle(depth - 1);
        work(1);
    }
    if (mode != "recurses" || depth == 2)
        finish();
}

SEPARATE void neighbour()
{
    usleep(1000);
}

static void serve_in_coroutine()
{
    static char stack[1 << 16];
    getcontext(&coroutine);
    coroutine.uc_stack = {stack, 0, sizeof(stack)};
    coroutine.uc_link = &scheduler;
    makecontext(
        &coroutine, [] { handle(0), work(1); }, 0);
    swapcontext(&scheduler, &coroutine);
    if (request == 150)
        usleep(300000);
    swapcontext(&scheduler, &coroutine);
}

static void serve_in_handler()
{
    static char bytes[1 << 16];
    stack_t stack = {bytes, 0, sizeof(bytes)};
    struct sigaction action = {};
    action.sa_handler = handle;
    action.sa_flags = SA_ONSTACK;
    sigaltstack(&stack, nullptr);
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
}

static void serve()
{
    try {
        if (mode == "parks")
            serve_in_coroutine();
        else if (mode == "handles_a_signal")
            serve_in_handler();
        else if (!setjmp(escape))
            handle(3);
    } catch (const std::runtime_error &) {
        work(1);
    }
}

int main(int argc, char **argv)
{
    mode = argc > 1 ? argv[1] : "";
    std::thread other([] {
        while (!is_done)
            neighbour();
    });
    do {
        for (request = 0; request < 200; request++)
            serve();
    } while (mode == "never_ends");
    is_done = true;
    other.join();
}
