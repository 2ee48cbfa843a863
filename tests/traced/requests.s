# 200 calls of handle, of which every 50th is slow. It makes no system call before its exit.
# checksum takes 2 instructions a round, and 1 to return.
        .intel_syntax noprefix

        .macro function name
        .type \name, @function
\name:
        .endm

        .globl _start
        function _start
        call main
        mov eax, 60
        xor edi, edi
        syscall

        function main
        mov r12d, 4
1:      mov ebx, 49
2:      call handle
        dec ebx
        jns 2b
        dec r12d
        jnz 1b
        ret

        function handle
        call parse
        cmp ebx, 25
        jne 1f
        call rehash
1:      ret

        function parse
        mov ecx, 50
        call checksum
        ret

        function rehash
        mov ecx, 100000
        call checksum
        ret

        function checksum
1:      dec ecx
        jnz 1b
        ret
