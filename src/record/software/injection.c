#include "record/software/injection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/path.h"
#include "record/software/remote_call.h"

enum {
    FLAG_TRAP = 1 << 8,
    FLAG_DIRECTION = 1 << 10,
    FLAG_ALIGNMENT = 1 << 18,
};

/* The one mapping that is made. Offsets are from its start, where the image is. */
struct layout {
    uint64_t boot; /* then the ranges and the starts, all unmapped with Zydis */
    uint64_t starts;
    uint64_t exit_codes;
    uint64_t stacks;
    uint64_t size;
};

static struct layout lay_out(const struct injection *injection, size_t thread_count)
{
    struct layout layout = {.boot = injection->image->bytes.size};
    layout.starts = layout.boot + sizeof(struct tracer_boot) +
                    injection->ranges.count * sizeof(struct tracer_range);
    layout.exit_codes =
        ROUND_UP(layout.starts + thread_count * sizeof(struct tracer_start), TRACER_PAGE_SIZE);
    layout.stacks =
        ROUND_UP(layout.exit_codes + thread_count * TRACER_EXIT_CODE_SIZE, TRACER_PAGE_SIZE);
    layout.size = layout.stacks + thread_count * TRACER_STACK_SIZE;
    return layout;
}

/*
 * Where a few bytes of code can be borrowed. The vDSO ends with its section headers, which nothing
 * needs at run time. Without one, any code will do, since it is put back before it can run.
 */
static uint64_t find_spare_code(const range_list *ranges)
{
    uint64_t end = 0;
    vec_for_each (range, ranges) {
        if (range->flags & TRACER_RANGE_STABLE && (!end || !(range->flags & TRACER_RANGE_FILE)))
            end = range->end;
    }
    return end ? end - REMOTE_CALL_SIZE : 0;
}

static struct tracer_context context_of(const struct user_regs_struct *r)
{
    return (struct tracer_context){
        .registers = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8, r->r9,
                      r->r10, r->r11, r->r12, r->r13, r->r14, r->r15},
        .ip = r->rip,
        .flags = r->eflags,
    };
}

static void add_boot(const struct injection *injection, const tracee_list *tracees,
                     const struct layout *layout, uint64_t address, struct text *out)
{
    struct tracer_boot boot = injection->boot;
    boot.thread_count = (uint32_t)tracees->count;
    boot.library = address + injection->image->library;
    boot.library_size = layout->exit_codes - injection->image->library;
    boot.ranges = address + layout->boot + sizeof(boot);
    boot.range_count = injection->ranges.count;
    text_add(out, &boot, sizeof(boot));
    text_add(out, injection->ranges.items, boot.range_count * sizeof(struct tracer_range));

    for (uint32_t i = 0; i < boot.thread_count; i++) {
        const struct tracee *tracee = &tracees->items[i];
        struct tracer_start start = {
            .boot = address + layout->boot,
            .context = context_of(&tracee->registers),
            .system_call = (int64_t)tracee->registers.orig_rax,
            .stack = address + layout->stacks + (uint64_t)i * TRACER_STACK_SIZE,
            .exit_code = address + layout->exit_codes + (uint64_t)i * TRACER_EXIT_CODE_SIZE,
            .slot = i,
            .pid = injection->pid,
            .tid = tracee->tid,
        };
        out->failed |= !tracee_get_mask(tracee, &start.signal_mask);
        text_add(out, &start, sizeof(start));
    }
}

static void point_at_tracer(const struct injection *injection, tracee_list *tracees,
                            const struct layout *layout, uint64_t address)
{
    for (size_t i = 0; i < tracees->count; i++) {
        struct tracee *tracee = &tracees->items[i];
        struct user_regs_struct *registers = &tracee->registers;
        registers->rip = address + injection->image->entry;
        registers->rdi = address + layout->starts + i * sizeof(struct tracer_start);
        /* As after a call. */
        registers->rsp = address + layout->stacks + (i + 1) * TRACER_STACK_SIZE - sizeof(uint64_t);
        registers->eflags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_ALIGNMENT);
        registers->orig_rax = UINT64_MAX; /* the tracer restarts any system call itself */
        /* In this order, the thread gets its mask back even if the recorder is killed now. */
        tracee_set_registers(tracee->tid, registers);
        tracee_set_mask(tracee, UINT64_MAX);
    }
}

static enum software_obstacle inject(const struct injection *injection, tracee_list *tracees,
                                     int memory)
{
    const struct tracee *first = tracees->items;
    struct layout layout = lay_out(injection, tracees->count);
    uint64_t spare = find_spare_code(&injection->ranges);
    const uint64_t mapping[6] = {0, layout.size, PROT_READ | PROT_WRITE | PROT_EXEC,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX};
    long address;
    if (!spare || !remote_call(first, spare, SYS_mmap, mapping, &address))
        return OBSTACLE_PTRACE;
    if (address < 0)
        return OBSTACLE_MEMORY;

    struct text bytes = {0};
    tracer_image_place(injection->image, (uint64_t)address, &bytes);
    add_boot(injection, tracees, &layout, (uint64_t)address, &bytes);
    bool is_written =
        !bytes.failed && pwrite(memory, bytes.data, bytes.size, address) == (ssize_t)bytes.size;
    text_deinit(&bytes);
    if (!is_written) {
        remote_call(first, spare, SYS_munmap, (uint64_t[6]){(uint64_t)address, layout.size},
                    &address);
        return OBSTACLE_MEMORY;
    }
    point_at_tracer(injection, tracees, &layout, (uint64_t)address);
    return OBSTACLE_NONE;
}

enum software_obstacle injection_perform(const struct injection *injection, tracee_list *tracees)
{
    struct path path;
    int memory =
        open(path_format(&path, "/proc/%d/mem", tracees->items[0].tid), O_RDWR | O_CLOEXEC);
    if (memory < 0)
        return OBSTACLE_PTRACE;
    enum software_obstacle obstacle = inject(injection, tracees, memory);
    close(memory);
    return obstacle;
}

static uint64_t peek(const struct tracee *tracee, size_t offset)
{
    return (uint64_t)ptrace(PTRACE_PEEKDATA, tracee->tid, tracee->registers.gs_base + offset, 0L);
}

bool injection_find_earlier(struct tracee *tracee)
{
    if (!tracee->registers.gs_base ||
        peek(tracee, offsetof(struct tracer_slot, magic)) != TRACER_MAGIC)
        return false;
    tracee_end_wait(tracee, peek(tracee, offsetof(struct tracer_slot, system_call_return)));
    return true;
}
