/*
 * Serves the page on 127.0.0.1, from a thread of its own. routes.c decides what to answer, and
 * server.c speaks HTTP. It loads libmicrohttpd only when needed, since that and its TLS library
 * would slow the start of every other command.
 */
#ifndef PTSCOPE_VIEW_HTTP_SERVER_H
#define PTSCOPE_VIEW_HTTP_SERVER_H

#include <stdatomic.h>

#include "view/http/answers.h"

/* Any web page that the user has open can send requests to 127.0.0.1, and so can other users. So
 * every path starts with a random token, and the Host header must be the server's own, which a
 * rebound DNS name is not. No part of a request ever names a file: source is read only from the
 * files that a binary's debug information names for a function that ran. */

enum {
    TOKEN_LENGTH = 32 /* The token has so many hexadecimal digits. */
};

struct site {
    char token[TOKEN_LENGTH + 1];
    uint16_t port;
    _Atomic(const struct overview *) overview; /* NULL until it is made. */
    atomic_uint progress;                      /* How far it has come until then, in thousandths. */
    const struct named_diff *diff; /* If it is set, the site shows this and has no overview. */

    /* The first listing of the whole trace makes these. */
    struct code_counts counts;
    bool has_counts;
};

struct http_request {
    const char *method;
    const char *host; /* It may be NULL. */
    const char *path;
    const char *(*parameter)(void *context, const char *name); /* Returns NULL if it is absent. */
    void *context;
    struct interruption interruption; /* It comes when the client hangs up, or the server ends. */
};

struct http_response {
    unsigned status;
    const char *type;
    struct text body;
};

/* One thread at a time may call this. */
struct http_response site_respond(struct site *site, const struct http_request *request);

struct server;

/* Gives the site its token and, if its port is 0, a free one. The site must outlive the server. */
MUST_USE struct error *server_create(struct site *site, struct server **server);

/* Interrupts the answer that is under way, and waits for it. */
void server_destroy(struct server *server);

#endif
