/* Uses the processor and the kernel in ways that an emulator gets wrong, and prints the results. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "modes.h"

enum {
    PAGE = 4096,
    ALL_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC,
};

static void rounds(void)
{
    volatile double one = 1, three = 3;
    volatile long double long_one = 1;
    for (unsigned mode = 0; mode < 4; mode++) {
        _MM_SET_ROUNDING_MODE(mode << 13);
        _MM_SET_EXCEPTION_STATE(0);
        double third = one / three;
        unsigned raised = _MM_GET_EXCEPTION_STATE();
        printf("%a %x\n", third, raised);
    }
    printf("%La\n", long_one / 3);
}

static void identifies_the_processor(void)
{
    unsigned a = 7, b, c = 0, d;
    __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
    printf("%x %x %x\n", b, c, d);
}

static void reads_the_clock(void)
{
    struct timespec now;
    printf("%d\n", clock_gettime(CLOCK_MONOTONIC, &now));
}

static void shares_memory_with_a_child(void)
{
    static volatile int shared;
    int status;
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child) {
        shared = 5; /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(2);
    }
    CHECK(waitpid(child, &status, 0) == child);
    printf("%d %d\n", shared, WEXITSTATUS(status));
    printf("%d\n", posix_spawn(&child, "/no/such/file", NULL, NULL, (char *[]){"x", NULL}, NULL));
}

static void uses_the_old_interface(void)
{
    const long old_getpid = 20;
    long result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(old_getpid) : "r8", "r9", "r10", "r11");
    printf("%d\n", result == getpid());
}

static void serialises_with_iret(void)
{
    signal(SIGTRAP, SIG_IGN); /* which must not keep the tracer from stepping */
    __asm__ volatile("sub $128, %%rsp; mov %%rsp, %%rdx; mov %%ss, %%eax; push %%rax; push %%rdx;"
                     "pushfq; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; iretq;"
                     "1: add $128, %%rsp" ::
                         : "rax", "rdx");
    puts("done");
}

static int call(const uint8_t *code)
{
    return ((int (*)(void))code)();
}

/* The JVM does so, in generated code, to see what processor it has. */
static void checks_alignment(void)
{
    /* Sets the flag, counts EAX down from 5,000, calls a RET, and clears the flag. */
    static const char code[] = "\x9c\x81\x0c\x24\0\0\x04\0\x9d\xb8\x88\x13\0\0\xff\xc8\x75\xfc"
                               "\xe8\x0a\0\0\0\x9c\x81\x34\x24\0\0\x04\0\x9d\xc3\xc3";
    uint8_t *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page + 1, code, sizeof(code));
    printf("%d\n", call(page + 1));
}

static void prefixes_a_system_call(void)
{
    long result = SYS_getpid;
    __asm__ volatile(".byte 0x48; syscall" : "+a"(result) : : "rcx", "r11");
    printf("%d\n", result == getpid());
}

static void writes_to_its_mapped_file(void)
{
    int fd = open("code", O_RDWR | O_CREAT | O_TRUNC, 0700);
    CHECK(write(fd, "\xb8\1\0\0\0\xc3", 6) == 6);
    const uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    int first = code == MAP_FAILED ? 0 : call(code); /* the folder may not allow it */
    CHECK(pwrite(fd, "\2", 1, 1) == 1);
    printf("%d %d\n", first, first ? call(code) : 0);
}

static void patches_the_next_instruction(void)
{
    /* movb $2, 1(%rip); mov $1, %eax; ret */
    static const uint8_t patcher[] = {0xc6, 0x05, 1, 0, 0, 0, 2, 0xb8, 1, 0, 0, 0, 0xc3};
    uint8_t *code = mmap(NULL, PAGE, ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, patcher, sizeof(patcher));
    printf("%d\n", call(code));
    uint8_t *place = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%d\n", call(mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place)));
}

/* The data is nearly 2 GiB above the code, and so out of reach from a cache below it. */
/* The same code first stores elsewhere, through the same registers. */
static void patches_through_a_pointer(void)
{
    /* mov %sil, 7(%rdi,%rdx,2); mov $0, %eax; ret */
    static const uint8_t code[] = {0x40, 0x88, 0x74, 0x57, 0x07, 0xb8, 0, 0, 0, 0, 0xc3};
    uint8_t *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int (*store)(uint8_t *, int, long) =
        (int (*)(uint8_t *, int, long))memcpy(page, code, sizeof(code));
    for (int value = 1; value <= 6; value++)
        printf("%d\n", value % 3 ? store(page, value, 1000) : store(page + 1, value, -1));
}

static void reaches_far_data(void)
{
    const uint32_t distance = 0x7fff0000;
    /* mov far(%rip), %eax; add %edi, far(%rip); add far(%rip), %eax; ret */
    uint8_t reader[] = {0x8b, 0x05, 0,    0,    0, 0, 0x01, 0x3d, 0,   0,
                        0,    0,    0x03, 0x05, 0, 0, 0,    0,    0xc3};
    for (uint32_t end = 6; end < sizeof(reader); end += 6)
        memcpy(reader + end - 4, &(uint32_t){distance - end}, sizeof(uint32_t));
    uint8_t *code = mmap(NULL, distance + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED && mprotect(code, PAGE, ALL_ACCESS) == 0 &&
          mprotect(code + distance, PAGE, PROT_READ | PROT_WRITE) == 0);
    memcpy(code, reader, sizeof(reader));
    code[distance] = 20;
    printf("%d\n", ((int (*)(int))code)(2));
}

static pthread_barrier_t barrier;

static void *meet(void *unused)
{
    pthread_barrier_wait(&barrier);
    return unused;
}

static void has_many_threads(void)
{
    static pthread_t threads[2500];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    pthread_barrier_init(&barrier, NULL, ARRAY_SIZE(threads));
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        CHECK(pthread_create(&threads[i], &attributes, meet, NULL) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    puts("met");
}

static void names_a_thread(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&thread, NULL, meet, NULL) == 0);
    CHECK(pthread_setname_np(thread, "named") == 0);
    meet(NULL);
    pthread_join(thread, NULL);
}

static void marks_requests(void)
{
    static const uint64_t in_memory = 0x1122334455667788;
    __asm__ volatile("ptwrite %0" : : "r"((uint64_t)0xfeedface00000001));
    __asm__ volatile("ptwrite %k0" : : "r"((uint64_t)0xfeedface00000002));
    __asm__ volatile("ptwriteq %0" : : "m"(in_memory));
}

static void marks_requests_and_waits(void)
{
    marks_requests();
    printf("%d\n", getpid());
    CHECK(getchar() == EOF);
    marks_requests();
    puts("done");
}

static void writes_at_length(void)
{
    static char bytes[1 << 20];
    printf("%d\n", getpid());
    CHECK(write(STDOUT_FILENO, bytes, sizeof(bytes)) == sizeof(bytes));
}

/* The rest are obstacles. A thread waits meanwhile, and has a handler to keep. */

static void say_handled(int signal)
{
    (void)signal;
    if (write(STDOUT_FILENO, "handled\n", strlen("handled\n")) < 0)
        _exit(99);
}

static void *sleep_briefly(void *unused)
{
    printf("slept %d\n", usleep(300000));
    return unused;
}

static void around(void (*obstacle)(void))
{
    pthread_t thread;
    signal(SIGUSR1, say_handled);
    CHECK(pthread_create(&thread, NULL, sleep_briefly, NULL) == 0);
    usleep(30000);
    obstacle();
    pthread_join(thread, NULL);
    raise(SIGUSR1);
}

static void set_gs(void)
{
    static const uint64_t word = 42;
    uint64_t read;
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word) == 0);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(read));
    CHECK(read == word);
}

static void forbid_shared_memory(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_shmdt, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  &(struct sock_fprog){ARRAY_SIZE(filter), filter}) == 0);
}

static volatile int steps;

static void count_step(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    if (++steps == 3)
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~0x100;
}

static void step_itself(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_step, .sa_flags = SA_SIGINFO},
              NULL);
    __asm__ volatile("sub $128, %rsp; pushfq; orq $0x100, (%rsp); popfq; inc %eax; inc %eax;"
                     "dec %eax; dec %eax; add $128, %rsp");
    CHECK(steps == 3);
}

static void uses_gs(void)
{
    around(set_gs);
}

static void uses_seccomp(void)
{
    around(forbid_shared_memory);
}

static void uses_the_trap_flag(void)
{
    around(step_itself);
}

static void waits_in_a_sandbox(void)
{
    forbid_shared_memory();
    printf("%d\n", getpid());
    CHECK(getchar() == EOF);
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(rounds),
                                 MODE(identifies_the_processor),
                                 MODE(reads_the_clock),
                                 MODE(shares_memory_with_a_child),
                                 MODE(uses_the_old_interface),
                                 MODE(serialises_with_iret),
                                 MODE(patches_the_next_instruction),
                                 MODE(reaches_far_data),
                                 MODE(patches_through_a_pointer),
                                 MODE(checks_alignment),
                                 MODE(has_many_threads),
                                 MODE(marks_requests),
                                 MODE(marks_requests_and_waits),
                                 MODE(writes_at_length),
                                 MODE(prefixes_a_system_call),
                                 MODE(writes_to_its_mapped_file),
                                 MODE(names_a_thread),
                                 MODE(uses_gs),
                                 MODE(uses_seccomp),
                                 MODE(uses_the_trap_flag),
                                 MODE(waits_in_a_sandbox)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}
