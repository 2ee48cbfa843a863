# Calls execve with a signal on its way: 200 times in vain, and then with success. The new program
# is this one again, which exits because it has no arguments.
.intel_syntax noprefix
.globl _start, failing_exec, last_exec, on_signal

_start:
    cmp qword ptr [rsp], 2
    jb exit
    mov eax, 13; mov edi, 28; lea rsi, [action]; xor edx, edx; mov r10d, 8; syscall
    mov eax, 222; mov edi, 1; lea rsi, [event]; lea rdx, [timer]; syscall

    mov r15d, 200
again:
    imul eax, r15d, 250
    call start_timer
    mov eax, 59; lea rdi, [no_such_file]; lea rsi, [arguments]; xor edx, edx
failing_exec:
    syscall
    dec r15d
    jnz again

    mov eax, 20000
    call start_timer
    mov eax, 59; mov rdi, [rsp + 8]; lea rsi, [arguments]; xor edx, edx
last_exec:
    syscall
    ud2

exit:
    mov eax, 231; xor edi, edi; syscall

# The timer expires once, after RAX nanoseconds.
start_timer:
    mov [delay + 24], rax
    mov eax, 223; mov edi, [timer]; xor esi, esi; lea rdx, [delay]; xor r10d, r10d; syscall
    ret

on_signal:
    ret
restorer:
    mov eax, 15; syscall

.data
# The signal is SIGWINCH, since one that is still pending at the exec must not end the new program.
action:         .quad on_signal, 0x04000000, restorer, 0
event:          .quad 0; .long 28, 0; .zero 48
timer:          .quad 0
delay:          .quad 0, 0, 0, 0
arguments:      .quad no_such_file, 0
no_such_file:   .asciz "/no such file"
