#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct error {
    int number;
    const char *message;
};

/* This error is static, since it must exist when nothing can be allocated. */
static const struct error no_memory = {ENOMEM, "out of memory"};

struct error *error_no_memory(void)
{
    return (struct error *)&no_memory;
}

/* Frees `head`, which is NULL if memory ran out. */
static struct error *compose(int number, char *head, const char *cause)
{
    TRY_ALLOC(head);

    size_t size = strlen(head) + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
    struct error *error = malloc(sizeof(*error) + size);
    if (error) {
        char *message = (char *)(error + 1);
        snprintf(message, size, "%s%s%s", head, cause ? ": " : "", cause ? cause : "");
        *error = (struct error){number, message};
    }
    free(head);
    return error ? error : error_no_memory();
}

struct error *error_create(const char *format, ...)
{
    return compose(0, FORMAT_OWN_ARGUMENTS(format), NULL);
}

struct error *error_from_errno(int number, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(number, buffer, sizeof(buffer));
    return compose(number, FORMAT_OWN_ARGUMENTS(format), cause);
}

struct error *error_numbered(int number, const char *format, ...)
{
    return compose(number, FORMAT_OWN_ARGUMENTS(format), NULL);
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
    struct error *error = compose(cause->number, FORMAT_OWN_ARGUMENTS(format), cause->message);
    error_destroy(cause);
    return error;
}

const char *error_message(const struct error *error)
{
    return error->message;
}

int error_errno(const struct error *error)
{
    return error->number;
}

void error_destroy(struct error *error)
{
    if (error != &no_memory)
        free(error);
}

void notes_add(const struct notes *notes, const char *format, ...)
{
    if (!notes)
        return;

    char *message = FORMAT_OWN_ARGUMENTS(format);
    if (message)
        notes->write(notes->context, message);
    free(message);
}
