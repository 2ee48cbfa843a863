#include "view/http/server.h"

#include "base/optional.h"

#if HAVE_LIBMICROHTTPD

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define MHD_FUNCTIONS(X)                                                                           \
    X(MHD_, start_daemon)                                                                          \
    X(MHD_, stop_daemon)                                                                           \
    X(MHD_, get_connection_info)                                                                   \
    X(MHD_, lookup_connection_value)                                                               \
    X(MHD_, create_response_from_buffer)                                                           \
    X(MHD_, add_response_header)                                                                   \
    X(MHD_, queue_response)                                                                        \
    X(MHD_, destroy_response)

OPTIONAL_LIBRARY(libmicrohttpd, "libmicrohttpd.so.12", MHD_FUNCTIONS)

enum {
    MAX_CONNECTIONS = 256,
    IDLE_SECONDS = 30,
};

struct server {
    struct site *site;
    struct MHD_Daemon *daemon;
    struct libmicrohttpd library;
    atomic_bool is_ending;
};

struct exchange {
    const struct server *server;
    struct MHD_Connection *connection;
    int socket; /* It is -1 if it is unknown. */
};

static const char *find_parameter(void *context, const char *name)
{
    const struct exchange *exchange = context;
    return exchange->server->library.lookup_connection_value(exchange->connection,
                                                             MHD_GET_ARGUMENT_KIND, name);
}

static bool is_abandoned(void *context)
{
    const struct exchange *exchange = context;
    return exchange->server->is_ending ||
           poll(&(struct pollfd){exchange->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

static enum MHD_Result send_response(const struct exchange *exchange, struct http_response *answer)
{
    const struct server *server = exchange->server;
    struct MHD_Response *response = server->library.create_response_from_buffer(
        answer->body.size, answer->body.data, MHD_RESPMEM_MUST_COPY);
    text_deinit(&answer->body);
    if (!response)
        return MHD_NO;

    const char *const headers[][2] = {
        {"Content-Type", answer->type},
        {"Content-Security-Policy", page_policy},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
        {"Allow", "GET, HEAD"},
    };
    enum MHD_Result result = MHD_YES;
    for (size_t i = 0; i < ARRAY_SIZE(headers) && result == MHD_YES; i++)
        result = server->library.add_response_header(response, headers[i][0], headers[i][1]);
    if (result == MHD_YES)
        result = server->library.queue_response(exchange->connection, answer->status, response);
    server->library.destroy_response(response);
    return result;
}

/* Answers as soon as the headers are in, so a request's body is never read. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct server *server = context;
    const union MHD_ConnectionInfo *info =
        server->library.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct exchange exchange = {server, connection, info ? info->connect_fd : -1};
    struct http_request request = {
        .method = method,
        .host = server->library.lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        .path = path,
        .parameter = find_parameter,
        .context = &exchange,
        .interruption = {is_abandoned, &exchange},
    };
    struct http_response answer = site_respond(server->site, &request);
    return send_response(&exchange, &answer);
}

static struct error *make_token(struct site *site)
{
    uint8_t bytes[TOKEN_LENGTH / 2];
    if (getentropy(bytes, sizeof(bytes)) != 0)
        return error_from_errno(errno, "cannot make a random token");
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(&site->token[2 * i], 3, "%02x", bytes[i]);
    return NULL;
}

/* We make the socket ourselves, since the library does not say why it could not. */
static struct error *listen_on_loopback(uint16_t *port, int *fd)
{
    struct sockaddr_in address = {AF_INET, htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(*fd, (struct sockaddr *)&address, size) == 0 && listen(*fd, SOMAXCONN) == 0 &&
        getsockname(*fd, (struct sockaddr *)&address, &size) == 0) {
        *port = ntohs(address.sin_port);
        return NULL;
    }
    struct error *error = error_from_errno(errno, "cannot listen on 127.0.0.1:%u", *port);
    if (*fd >= 0)
        close(*fd);
    return error;
}

static struct error *start(struct server *server)
{
    struct error *error = libmicrohttpd_load(&server->library);
    if (error)
        return error_wrap(error, "install libmicrohttpd, or write the page with -o FILE");
    int fd;
    TRY(make_token(server->site));
    TRY(listen_on_loopback(&server->site->port, &fd));
    server->daemon = server->library.start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, handle, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    return server->daemon ? NULL : error_create("cannot start the server");
}

struct error *server_create(struct site *site, struct server **server)
{
    struct server *created = calloc(1, sizeof(*created));
    TRY_ALLOC(created);
    created->site = site;
    struct error *error = start(created);
    if (error)
        free(created);
    else
        *server = created;
    return error;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    server->is_ending = true;
    server->library.stop_daemon(server->daemon);
    free(server);
}

#else

struct error *server_create(struct site *site, struct server **server)
{
    (void)site, (void)server;
    return optional_missing("libmicrohttpd");
}

void server_destroy(struct server *server)
{
    (void)server;
}

#endif
