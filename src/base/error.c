#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct error {
    int number;
    const char *message;
};

/* Static, since it must exist when nothing can be allocated. */
static const struct error no_memory = {ENOMEM, "out of memory"};

struct error *error_no_memory(void)
{
    return (struct error *)&no_memory;
}

PRINTF_LIKE(3, 0)
static struct error *compose(int number, const char *cause, const char *format, va_list arguments)
{
    char *head;
    if (vasprintf(&head, format, arguments) < 0)
        return error_no_memory();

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
    va_list arguments;
    va_start(arguments, format);
    struct error *error = compose(0, NULL, format, arguments);
    va_end(arguments);
    return error;
}

struct error *error_from_errno(int number, const char *format, ...)
{
    char buffer[128];
    va_list arguments;
    va_start(arguments, format);
    struct error *error =
        compose(number, strerror_r(number, buffer, sizeof(buffer)), format, arguments);
    va_end(arguments);
    return error;
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct error *error = compose(cause->number, cause->message, format, arguments);
    va_end(arguments);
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

    char *message;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    notes->write(notes->context, message);
    free(message);
}
