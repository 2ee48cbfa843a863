/* The input is a bundle, and then one byte that picks a command. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

enum {
    BLOCK_SIZE = 512,
    CHECKSUM_OFFSET = 148,
    CHECKSUM_SIZE = 8,
    MAGIC_OFFSET = 257,
};

/* Corrects the checksums of tar headers, or every change to a header would be refused. */
static void mend_checksum(uint8_t *block)
{
    if (memcmp(block + MAGIC_OFFSET, "ustar", strlen("ustar")) != 0)
        return;
    unsigned sum = 0;
    memset(block + CHECKSUM_OFFSET, ' ', CHECKSUM_SIZE);
    for (size_t i = 0; i < BLOCK_SIZE; i++)
        sum += block[i];
    snprintf((char *)block + CHECKSUM_OFFSET, CHECKSUM_SIZE, "%06o", sum);
}

void fuzz_bundle(struct cursor input)
{
    uint8_t choice = take_choice(&input);
    uint8_t *archive = memcpy(malloc(input.size + 1), input.data, input.size);
    for (size_t offset = 0; offset + BLOCK_SIZE <= input.size; offset += BLOCK_SIZE)
        mend_checksum(archive + offset);
    put_file("bundle.tar", archive, input.size);
    free(archive);

    if (choice % 4 == 0)
        run_ptscope("bundle -i bundle.tar -o -");
    else
        read_recording("bundle.tar", choice / 4);
}
