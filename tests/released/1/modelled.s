# The program of modelled.tar.gz. It calls a function of its own, and one that it generates.
    .globl _start
    .type _start, @function
_start:
    mov $9, %eax            # mmap(0, 4096, read | write | execute, private | anonymous, -1, 0)
    xor %edi, %edi
    mov $4096, %esi
    mov $7, %edx
    mov $0x22, %r10d
    mov $-1, %r8
    xor %r9d, %r9d
    syscall
    movl $0xc3909090, (%rax) # nop; nop; nop; ret
    mov %rax, %r12
    mov $20, %ebx
1:  call count
    call *%r12
    dec %ebx
    jnz 1b
    mov $60, %eax           # exit(0)
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .type count, @function
count:
    mov $100, %ecx
1:  dec %ecx
    jnz 1b
    ret
    .size count, . - count
