/*
 * Errors and notes. The library never prints or exits.
 *
 * A function that can fail returns `struct error *`: NULL on success, else an object that the
 * caller owns. Its message is one line that names the cause, in lower case, with no final stop.
 * Something that the user should know, but that stops nothing, goes to a `struct notes`.
 */
#ifndef PTSCOPE_BASE_ERROR_H
#define PTSCOPE_BASE_ERROR_H

#include "base/macros.h"

struct error;

#define RETURNS_ERROR MUST_USE __attribute__((returns_nonnull))

RETURNS_ERROR struct error *error_create(const char *format, ...) PRINTF_LIKE(1, 2);

/* The message is "FORMAT: strerror(number)". */
RETURNS_ERROR struct error *error_from_errno(int number, const char *format, ...) PRINTF_LIKE(2, 3);

/* The message is FORMAT alone, and the number is only for error_errno(). */
RETURNS_ERROR struct error *error_numbered(int number, const char *format, ...) PRINTF_LIKE(2, 3);

RETURNS_ERROR struct error *error_no_memory(void);

/* Consumes `cause`. The message is "FORMAT: the cause's message". */
RETURNS_ERROR struct error *error_wrap(struct error *cause, const char *format, ...)
    PRINTF_LIKE(2, 3);

const char *error_message(const struct error *error);

/* Returns the errno behind the error, or 0. */
int error_errno(const struct error *error);

/* Accepts NULL. */
void error_destroy(struct error *error);

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *try_error_ = (call);                                                         \
        if (unlikely(try_error_))                                                                  \
            return try_error_;                                                                     \
    } while (0)

/* Returns error_no_memory() from the calling function if an allocation gives NULL or false. */
#define TRY_ALLOC(result)                                                                          \
    do {                                                                                           \
        if (!(result))                                                                             \
            return error_no_memory();                                                              \
    } while (0)

/* `write` may be called from any thread. */
struct notes {
    void (*write)(void *context, const char *message);
    void *context;
};

/* Formats a note and passes it on. If `notes` is NULL, the note is discarded. */
void notes_add(const struct notes *notes, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
