# Known events: each of 1,000 rounds has seven instructions, one load, one store and one branch.
        .globl  _start
_start: xor     %ebx, %ebx
round:
load:   mov     source(, %rbx, 8), %rax # its value is never used
        lea     7(%rbx), %rax
        bt      %rbx, %rax              # touches no memory, unlike its other form
store:  mov     %rax, target(, %rbx, 8)
        inc     %rbx
        cmp     $1000, %rbx
branch: jne     round
        mov     $60, %eax               # exit
        xor     %edi, %edi
last:   syscall

        .bss
source: .zero   8000
target: .zero   8000
