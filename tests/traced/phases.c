/* Runs phase_a, phase_b and phase_c, and between them whatever steers the recording. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "modes.h"

static unsigned collatz_steps(unsigned long number)
{
    unsigned steps = 0;
    for (; number != 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

static void work(unsigned long count)
{
    for (unsigned long number = 1; number <= count; number++)
        collatz_steps(number);
}

static void phase_a(void)
{
    work(30);
}

static void phase_b(void)
{
    work(30);
}

static void phase_c(void)
{
    work(30);
}

static void plain(void)
{
    phase_a();
    phase_b();
    phase_c();
}

static void at_length(void)
{
    phase_a();
    work(1500);
    phase_b();
    work(1500);
    phase_c();
}

/* Through the FIFOs of --control=fifo:control,ack. */
static void command(const char *line)
{
    char reply[8];
    int control = open("control", O_WRONLY);
    int ack = open("ack", O_RDONLY);
    CHECK(write(control, line, strlen(line)) > 0 && read(ack, reply, sizeof(reply)) > 0);
}

static void enables_b(void)
{
    phase_a();
    command("enable\n");
    phase_b();
    command("disable\n");
    phase_c();
}

static void takes_two_snapshots(void)
{
    phase_a();
    command("snapshot\n");
    phase_b();
    command("snapshot\n");
    phase_c();
}

static void sleeps(void)
{
    phase_a();
    usleep(150000);
    phase_b();
}

static void *run_b(void *unused)
{
    phase_b();
    return unused;
}

static void hands_over(void)
{
    pthread_t thread;
    phase_a();
    CHECK(pthread_create(&thread, NULL, run_b, NULL) == 0);
    pthread_join(thread, NULL);
    phase_c();
}

/* Prints its pid once phase_a is over, and waits for a signal. */
static void waits(void)
{
    phase_a();
    printf("%d\n", getpid());
    pause();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {
        MODE(plain),  MODE(at_length),  MODE(enables_b), MODE(takes_two_snapshots),
        MODE(sleeps), MODE(hands_over), MODE(waits)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}
