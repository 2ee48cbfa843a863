/* Overwrites its own return address, which leaves a debugger no stack to show. */

static void copy(char *to, const char *from)
{
    while (*from)
        *to++ = *from++;
}

static int greet(const char *name)
{
    char line[8] = "";
    copy(line, name);
    return line[0];
}

int main(int argc, char **argv)
{
    return argc > 1 && greet(argv[1]) == 0;
}
