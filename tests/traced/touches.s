# Writes twice to each of 8 new pages, of which only the first write takes a page fault.
        .intel_syntax noprefix
        .globl _start
_start: lea rdi, [pages]
        mov ecx, 8
1:      nop
touch:  mov byte ptr [rdi], 1
        mov byte ptr [rdi + 1], 1
        add rdi, 4096
        dec ecx
        jnz 1b
        mov eax, 60
        xor edi, edi
        syscall

        .bss
        .balign 4096
pages:  .skip 8 * 4096
