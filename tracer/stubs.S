/* The ways between translated code, the kernel and the tracer's C code. thread.h declares them. */
#include <asm/unistd.h>

#include "offsets.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define FUTEX_WAKE_PRIVATE 129
#define TRAP_FLAG 0x100
#define ALIGNMENT_FLAG 0x40000
#define STATUS_FLAGS 0x8d5
#define OVERFLOW_BIT 11
#define TAG_TIME 1

#define SAVED(number) %gs:THREAD_CONTEXT + 8 * (number)
#define FIRST_CALL(member) %gs:THREAD_OPEN_CALLS + (member)

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

/* Applies `instruction` to each general register but RSP, with its number. */
.macro each_register instruction
    .set number, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifnc \register, rsp
    \instruction \register, number
    .endif
    .set number, number + 1
    .endr
.endm

.macro save register, number
    mov %\register, SAVED(\number)
.endm

.macro load register, number
    mov SAVED(\number), %\register
.endm

/* For a stub that has no stack, and that is to go on at the address in RCX. It may then use RAX. */
.macro begin_stub
    mov %rcx, %gs:THREAD_TARGET
    mov %rax, %gs:THREAD_TICK_RAX
    lahf
    seto %al
    mov %rax, %gs:THREAD_TICK_FLAGS
.endm

.macro end_stub
    mov %gs:THREAD_TICK_FLAGS, %rax
    add $0x7f, %al /* sets the overflow flag as it was */
    sahf
    mov %gs:THREAD_TICK_RAX, %rax
.endm

/* Sets RAX to the time without the thread's pauses. */
.macro read_own_time
    mov %rdx, %rcx
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    sub %gs:THREAD_PAUSED, %rax
    mov %rcx, %rdx
.endm

/* C code makes unaligned accesses. The flag is seldom set, and POPF is slow. */
.macro allow_misalignment
    pushfq
    testl $ALIGNMENT_FLAG, (%rsp)
    jz 9f
    andl $~ALIGNMENT_FLAG, (%rsp)
    popfq
    pushfq
9:  add $8, %rsp
.endm

    .section .rodata
    .balign 8
every_signal:
    .quad -1

    .text

/*
 * Logs the time, and goes on at the address in RCX. The program's RCX is saved already. It needs no
 * stack. A thread comes here at the end of each window, and wherever the exact time matters.
 */
    .balign 64
label stub_tick
    begin_stub
    mov %gs:THREAD_CURSOR, %rcx
    cmp %gs:THREAD_CHECKPOINT, %rcx
    jae 3f
    mov %rdx, %gs:THREAD_TICK_RDX
    cmp $0xf8, %cl
    jae 2f
1:  rdtsc
    shl $40, %rdx
    shl $8, %rax
    lea TAG_TIME(%rax, %rdx), %rax
    mov %eax, (%rcx)
    shr $32, %rax
    mov %eax, 4(%rcx)
    add $8, %rcx
    mov %rcx, %gs:THREAD_CURSOR
    mov %gs:THREAD_TICK_RDX, %rdx
    end_stub
    jmp *%gs:THREAD_TARGET

    /* The cursor must never rest on a window's end, so pad to the next window. */
2:  movl $0, (%rcx)
    add $4, %rcx
    test %cl, %cl
    jnz 2b
    jmp 1b

3:  movl $REASON_CHECKPOINT, %gs:THREAD_REASON
decline:
    end_stub
    jmp stub_enter

/*
 * These two do what trigger.c would in the commonest case: a call from the usual place, inside no
 * other, that soon returns. They are entered like stub_tick, with the reason set for any other case.
 */
label stub_call_begins
    begin_stub
    mov (%rsp), %rcx
    cmp %gs:THREAD_USUAL_RETURN, %rcx
    jne decline
    cmpq $0, %gs:THREAD_OPEN_CALL_COUNT
    jne decline
    movq $1, %gs:THREAD_OPEN_CALL_COUNT
    mov %rcx, FIRST_CALL(CALL_RETURN_ADDRESS)
    mov %rsp, FIRST_CALL(CALL_STACK_POINTER)
    mov %rsp, %rcx
    not %rcx
    mov %rcx, %gs:THREAD_RETURN_WATCH
    mov %gs:THREAD_CURSOR, %rcx
    add %gs:THREAD_POSITION_OF_ZERO, %rcx
    mov %rcx, FIRST_CALL(CALL_POSITION)
    read_own_time
    mov %rax, FIRST_CALL(CALL_START)
    end_stub
    jmp *%gs:THREAD_TARGET

/* RAX is the target of the branch. */
label stub_call_ends
    begin_stub
    mov %gs:THREAD_TICK_RAX, %rcx
    cmp %gs:THREAD_USUAL_RETURN, %rcx
    jne decline
    cmpq $1, %gs:THREAD_OPEN_CALL_COUNT
    jne decline
    lea -8(%rsp), %rcx
    cmp FIRST_CALL(CALL_STACK_POINTER), %rcx
    jne decline
    read_own_time
    sub FIRST_CALL(CALL_START), %rax
    cmp %gs:THREAD_LONGER_THAN, %rax
    jge decline
    movq $0, %gs:THREAD_OPEN_CALL_COUNT
    movabs $1 << 63, %rcx
    mov %rcx, %gs:THREAD_RETURN_WATCH
    end_stub
    jmp *%gs:THREAD_TARGET

/* The end of each chain of landing pads. */
label stub_lookup
    movl $REASON_LOOKUP, %gs:THREAD_REASON
    jmp stub_enter

label stub_old_system_call
    int $0x80
label stub_old_system_call_return
    jmp 1f

label stub_system_call
    syscall
label stub_system_call_return
1:  movl $REASON_SYSTEM_CALL, %gs:THREAD_REASON

/*
 * Saves the program's registers and calls dispatch(). The kernel tells from RSP whether the
 * alternate signal stack is in use, and would overwrite live frames there once we had switched
 * stacks. So a thread that is on that stack blocks its signals first.
 */
label stub_enter
    each_register save
    mov %rsp, SAVED(4)
    mov %gs:THREAD_SELF, %rbx
    mov THREAD_ON_SIGNAL_STACK(%rbx), %rcx
    jrcxz 1f
    mov $__NR_rt_sigprocmask, %eax
    mov $SIG_BLOCK, %edi
    lea every_signal(%rip), %rsi
    lea THREAD_ENTRY_MASK(%rbx), %rdx
    mov $8, %r10d
    syscall
1:  mov THREAD_STACK_TOP(%rbx), %rsp
    pushfq
    popq THREAD_CONTEXT + CONTEXT_FLAGS(%rbx)
    cld
    allow_misalignment
    mov %rbx, %rdi
    call dispatch

/*
 * A signal that arrives before stub_resume_ready is deferred, and then found below. One that
 * arrives later finds the program's whole state in the context.
 */
label stub_resume
    mov %gs:THREAD_SELF, %rbx
    mov THREAD_CONTEXT + CONTEXT_FLAGS(%rbx), %rcx
    pushfq
    xor %rcx, (%rsp)
    testl $~STATUS_FLAGS, (%rsp)
    jz 2f
    push %rcx
    popfq
    jmp 3f
2:  mov %cl, %ah /* POPF is slow, and seldom needed */
    bt $OVERFLOW_BIT, %ecx
    setc %al
    add $0x7f, %al
    sahf
3:  mov SAVED(4), %rsp
label stub_resume_ready
    mov THREAD_HOLDS_SIGNALS(%rbx), %rcx
    jrcxz 1f
    mov $__NR_rt_sigprocmask, %eax
    mov $SIG_SETMASK, %edi
    lea THREAD_SIGNAL_MASK(%rbx), %rsi
    mov $0, %edx
    mov $8, %r10d
    movq $0, THREAD_HOLDS_SIGNALS(%rbx)
    syscall
1:  each_register load
    jmp *%gs:THREAD_TARGET
label stub_resume_end

/* IRET is the one way to set the trap flag and jump at once. */
label stub_step
    mov %ss, %eax
    push %rax
    pushq SAVED(4)
    pushq %gs:THREAD_CONTEXT + CONTEXT_FLAGS
    orq $TRAP_FLAG, (%rsp)
    mov %cs, %eax
    push %rax
    pushq %gs:THREAD_CONTEXT + CONTEXT_IP
    each_register load
    iretq

label stub_call
    mov THREAD_STACK_TOP(%rdi), %rsp
    call *%rdx

/* The handler of every signal. For a thread that is not traced it goes on to the program's. */
label stub_signal
    allow_misalignment
    push %rdi
    push %rsi
    push %rdx
    call signal_arrive
    mov %rax, %r11
    pop %rdx
    pop %rsi
    pop %rdi
    xor %eax, %eax
    jmp *%r11

label stub_no_handler
    ret

label stub_signal_return
    mov %rdi, %rsp
label stub_restorer
    mov $__NR_rt_sigreturn, %eax
    syscall

label stub_clone
    push %rbx
    mov %rsi, %rbx
    mov THREAD_CONTEXT + 8 * 0(%rdi), %rax
    mov THREAD_CONTEXT + 8 * 6(%rdi), %rsi
    mov THREAD_CONTEXT + 8 * 2(%rdi), %rdx
    mov THREAD_CONTEXT + 8 * 10(%rdi), %r10
    mov THREAD_CONTEXT + 8 * 8(%rdi), %r8
    mov THREAD_CONTEXT + 8 * 7(%rdi), %rdi
    syscall
    test %rax, %rax
    jz 1f
    pop %rbx
    ret
1:  mov THREAD_STACK_TOP(%rbx), %rsp
    mov %rbx, %rdi
    call task_begin

label stub_exit
    mov %rsi, %rbx
    xor %eax, %eax
    xchg %eax, (%rdi)
    mov $__NR_futex, %eax
    mov $FUTEX_WAKE_PRIVATE, %esi
    mov $1, %edx
    syscall
    mov $__NR_exit, %eax
    mov %rbx, %rdi
    syscall
