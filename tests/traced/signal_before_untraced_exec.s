# Calls execve 10,000 times on the file that its argument names, with a signal on its way. Each call
# fails, since its list of arguments cannot be read. Then it exits.
.intel_syntax noprefix
.globl _start, failing_exec, on_signal

_start:
    mov eax, 13; mov edi, 28; lea rsi, [action]; xor edx, edx; mov r10d, 8; syscall
    mov eax, 222; mov edi, 1; lea rsi, [event]; lea rdx, [timer]; syscall

    mov r15d, 10000
again:
    # The timer expires once, after up to 50 us.
    imul eax, r15d, 5
    mov [delay + 24], rax
    mov eax, 223; mov edi, [timer]; xor esi, esi; lea rdx, [delay]; xor r10d, r10d; syscall
    mov eax, 59; mov rdi, [rsp + 16]; mov esi, 1; xor edx, edx
failing_exec:
    syscall
    dec r15d
    jnz again
    mov eax, 231; xor edi, edi; syscall

on_signal:
    ret
restorer:
    mov eax, 15; syscall

.data
action:         .quad on_signal, 0x04000000, restorer, 0
event:          .quad 0; .long 28, 0; .zero 48
timer:          .quad 0
delay:          .quad 0, 0, 0, 0
