/*
 * Serves a site on 127.0.0.1, from a thread of its own. libmicrohttpd is loaded only here, since
 * it and its TLS library would slow the start of every other command.
 */
#ifndef PTSCOPE_VIEW_HTTP_SERVER_H
#define PTSCOPE_VIEW_HTTP_SERVER_H

#include "view/http/routes.h"

struct server;

/* Gives the site its token and, if its port is 0, a free one. The site must outlive the server. */
MUST_USE struct error *server_create(struct site *site, struct server **server);

/* Waits for the answer that is under way. Accepts NULL. */
void server_destroy(struct server *server);

#endif
