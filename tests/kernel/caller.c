/*
 * A position-independent program with a library, which is this file too. For each line of its
 * input it calls one function of either.
 */
#include <stdio.h>

void in_library(void);
void in_program(void);

#ifdef LIBRARY
void in_library(void)
{
}
#else
void in_program(void)
{
}

int main(void)
{
    for (char line[16]; fgets(line, sizeof(line), stdin);)
        (line[0] == 'l' ? in_library : in_program)();
    return 0;
}
#endif
