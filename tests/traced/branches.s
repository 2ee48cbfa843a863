# Every way in which an instruction can look like a branch and not be one, or the reverse.
        .globl  _start
_start: lea     buffer(%rip), %rdi
        mov     $5, %ecx
        rep stosb                       # five iterations, one instruction
        rep stosb                       # none
        lea     buffer(%rip), %rsi
        lea     buffer+1(%rip), %rdi
        movb    $1, 3(%rsi)
        mov     $9, %ecx
        repe cmpsb                      # ends early
        lock cmpxchg %ecx, buffer(%rip)
        bt      %ecx, %eax
        stmxcsr buffer(%rip)
        ldmxcsr buffer(%rip)            # an operand relative to RIP
        pause

        mov     $3, %ecx
1:      loop    1b                      # a branch to itself
        jrcxz   2f
        nop
2:      inc     %ecx
        jrcxz   2b
        xor     %eax, %eax
        jnz     2b                      # outcomes that the translator knows
        jz      3f
        nop
3:      cmpb    $0, buffer+32(%rip)
        jz      4f                      # both ways lead to the same place
4:      cmpb    $0, buffer+32(%rip)
        jnz     5f
5:      call    6f                      # pushes nothing on the processor's stack
6:      pop     %rax

        mov     $100, %edi              # deeper than that stack
        call    recurse
        call    outer
        push    %rax
        call    pops_argument
        lea     7f(%rip), %rax
        push    %rax
        ret                             # a return without a call
7:      lea     8f(%rip), %rax
        notrack jmp *%rax
8:      .rept   130                     # longer than one block
        nop
        .endr

        mov     $700, %ebx              # enough trace for several PSBs
9:      lea     leaf(%rip), %rax
        call    *%rax
        .byte   0xf2                    # bnd, which binutils 2.44 refuses
        call    leaf
        dec     %ebx
        jnz     9b
        mov     $39, %eax               # getpid
        syscall
        mov     $60, %eax               # exit
        xor     %edi, %edi
        syscall

recurse:
        dec     %edi
        jz      leaf
        call    recurse
leaf:   rep ret

outer:  call    inner
        ud2
inner:  add     $8, %rsp                # returns past its caller
        ret

pops_argument:
        ret     $8

        .bss
buffer: .zero   64
