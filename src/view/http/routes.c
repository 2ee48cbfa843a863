#include "view/http/server.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#define JSON_TYPE "application/json"

enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
    DEFAULT_HTTP_PORT = 80,
};

enum {
    MAX_PIXELS = 16384,
    MAX_WINDOW_CALLS = 200000,
    MAX_NAME_SIZE = 1 << 16,
};

static const struct summary_limits unlimited = {SIZE_MAX, SIZE_MAX, SIZE_MAX, MAX_NAME_SIZE};

static struct http_response refuse(unsigned status, const char *reason)
{
    struct http_response response = {status, .type = "text/plain; charset=utf-8"};
    text_add_string(&response.body, reason);
    return response;
}

static bool is_own_host(const struct site *site, const char *host)
{
    static const char *const names[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; host && i < ARRAY_SIZE(names); i++) {
        char own[sizeof("127.0.0.1:65535")];
        snprintf(own, sizeof(own), "%s:%u", names[i], site->port);
        if (strcasecmp(host, own) == 0 ||
            (site->port == DEFAULT_HTTP_PORT && strcasecmp(host, names[i]) == 0))
            return true;
    }
    return false;
}

/* Returns what follows "/TOKEN/", or NULL. Its running time says nothing about the token. */
static const char *route_of(const struct site *site, const char *path)
{
    if (strlen(path) < TOKEN_LENGTH + 2 || path[0] != '/' || path[TOKEN_LENGTH + 1] != '/')
        return NULL;
    volatile int difference = 0;
    for (size_t i = 0; i < TOKEN_LENGTH; i++)
        difference |= path[1 + i] ^ site->token[i];
    return difference ? NULL : path + TOKEN_LENGTH + 2;
}

/* Steps over a decimal number below `limit`. */
static bool read_number(const char **text, uint64_t limit, uint64_t *value)
{
    if (!*text || !isdigit((unsigned char)**text))
        return false;
    char *end;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return *value < limit;
}

static bool take_number(const struct http_request *request, const char *name, uint64_t limit,
                        uint64_t *value)
{
    const char *text = request->parameter(request->context, name);
    return read_number(&text, limit, value) && !*text;
}

static bool take_lanes(const struct http_request *request, size_t count, bool *wanted)
{
    const char *text = request->parameter(request->context, "lanes");
    for (uint64_t index; read_number(&text, count, &index); text++) {
        wanted[index] = true;
        if (*text != ',')
            return !*text;
    }
    return false;
}

/* Reads the request's range of time, and converts it to the recording's clock. */
static bool take_range(const struct overview *overview, const struct http_request *request,
                       struct time_range *range)
{
    uint64_t limit = UINT64_MAX - overview->origin;
    uint64_t from, to;
    if (!take_number(request, "from", limit, &from) || !take_number(request, "to", limit, &to))
        return false;
    *range = (struct time_range){overview->origin + from, overview->origin + to};
    return from < to;
}

static bool take_window(const struct overview *overview, const struct http_request *request,
                        bool *lanes, struct window_request *window)
{
    struct time_range range;
    uint64_t pixels;
    if (!take_range(overview, request, &range) ||
        !take_number(request, "pixels", MAX_PIXELS + 1, &pixels) || pixels == 0 ||
        !take_lanes(request, overview->lanes.all.count, lanes))
        return false;
    *window = (struct window_request){
        .extent = {range.start, range.end, lanes},
        .pixel = (double)(range.end - range.start) / (double)pixels,
        .max_calls = MAX_WINDOW_CALLS,
        .max_runs = MAX_WINDOW_CALLS,
        .interruption = request->interruption,
    };
    return true;
}

/* The routes fail with EINVAL where the request is at fault. */
static struct error *route_window(struct site *site, const struct http_request *request,
                                  struct json *json)
{
    const struct overview *overview = site->overview;
    bool *lanes = calloc(overview->lanes.all.count + 1, sizeof(*lanes));
    TRY_ALLOC(lanes);
    struct window_request wanted;
    struct window window = {0};
    struct error *error = take_window(overview, request, lanes, &wanted)
                              ? window_init(overview, &wanted, &window)
                              : error_from_errno(EINVAL, "no such window");
    if (!error)
        error = answer_window(json, NULL, overview, &wanted.extent, &window);
    window_deinit(&window);
    free(lanes);
    return error;
}

static struct error *route_period(struct site *site, const struct http_request *request,
                                  struct json *json)
{
    const struct overview *overview = site->overview;
    struct time_range range;
    if (!overview->is_timed || !take_range(overview, request, &range))
        return error_from_errno(EINVAL, "no such period");
    struct range_totals range_totals;
    struct error *error = period_totals(overview, range, request->interruption, &range_totals);
    if (!error) {
        json_begin_object(json, NULL);
        answer_range_totals(json, overview, &range_totals, &unlimited);
        json_end_object(json);
    }
    range_totals_deinit(&range_totals);
    return error;
}

/* Returns the function whose rank a parameter gives, or NULL. */
static const struct function *take_function(const struct overview *overview,
                                            const struct http_request *request, const char *name)
{
    const struct profile_functions *functions = &overview->range_totals.functions;
    uint64_t rank;
    return take_number(request, name, functions->list.count, &rank)
               ? functions->list.items[rank].function
               : NULL;
}

static struct error *route_histograms(struct site *site, const struct http_request *request,
                                      struct json *json)
{
    const struct function *function = take_function(site->overview, request, "function");
    if (!function)
        return error_from_errno(EINVAL, "no such function");
    answer_histograms(json, site->overview, overview_rank(site->overview, function));
    return NULL;
}

static struct error *route_comparison(struct site *site, const struct http_request *request,
                                      struct json *json)
{
    const struct function *function = take_function(site->overview, request, "function");
    if (!function)
        return error_from_errno(EINVAL, "no such function");
    json_begin_object(json, NULL);
    TRY(answer_comparison(json, site->overview, function, request->interruption));
    json_end_object(json);
    return NULL;
}

static bool take_call(const struct overview *overview, const struct http_request *request,
                      struct call_key *call)
{
    uint64_t limit = UINT64_MAX - overview->origin;
    uint64_t lane, tick, duration, shift;
    call->function = take_function(overview, request, "call");
    if (!call->function || !take_number(request, "lane", overview->lanes.all.count, &lane) ||
        !take_number(request, "tick", limit, &tick) ||
        !take_number(request, "duration", limit - tick, &duration) ||
        !take_number(request, "instructions", UINT64_MAX, &call->instructions) ||
        !take_number(request, "shift", UINT64_MAX, &shift))
        return false;
    call->lane = overview->lanes.all.items[lane];
    call->begin = overview->origin + tick;
    call->end = call->begin + duration;
    call->shift = (double)shift / 1000;
    return true;
}

/* Gives the counts of the call that the request names, in `own`, or else those of the site. */
static struct error *find_counts(struct site *site, const struct http_request *request,
                                 struct code_counts *own, const struct code_counts **counts)
{
    if (request->parameter(request->context, "call")) {
        struct call_key call;
        *counts = own;
        return take_call(site->overview, request, &call)
                   ? code_counts_init(site->overview, &call, request->interruption, own)
                   : error_from_errno(EINVAL, "no such call");
    }
    *counts = &site->counts;
    if (!site->has_counts) {
        code_counts_deinit(&site->counts);
        TRY(code_counts_init(site->overview, NULL, request->interruption, &site->counts));
    }
    site->has_counts = true;
    return NULL;
}

static struct error *route_listing(struct site *site, const struct http_request *request,
                                   struct json *json)
{
    const struct function *function = take_function(site->overview, request, "function");
    if (!function)
        return error_from_errno(EINVAL, "no such function");
    struct code_counts own = {0};
    const struct code_counts *counts;
    struct source_files sources = {0};
    json_begin_object(json, NULL);
    struct error *error = find_counts(site, request, &own, &counts)
                              ?: answer_listing(json, site->overview, counts, function, &sources);
    json_end_object(json);
    source_files_deinit(&sources);
    code_counts_deinit(&own);
    return error;
}

/* Makes the response, which takes over the body. */
static struct http_response conclude(const char *type, struct text body, struct error *error)
{
    if (!error && body.failed)
        error = error_no_memory();
    if (!error)
        return (struct http_response){HTTP_OK, type, body};
    text_deinit(&body);
    struct http_response refusal =
        refuse(error_errno(error) == EINVAL ? HTTP_BAD_REQUEST : HTTP_FAILED, error_message(error));
    error_destroy(error);
    return refusal;
}

static struct http_response serve_page(void)
{
    struct text body = {0};
    page_write(&body);
    return conclude("text/html; charset=utf-8", body, NULL);
}

static struct http_response serve_summary(const struct site *site)
{
    const struct overview *overview = site->overview;
    struct text body = {0};
    struct json json = {.text = &body};
    json_begin_object(&json, NULL);
    struct error *error = NULL;
    if (site->diff)
        error = answer_diff(&json, site->diff, &unlimited);
    else if (overview)
        answer_summary(&json, overview, &unlimited);
    else
        json_decimal(&json, "progress", site->progress / 1000.0, 3);
    json_end_object(&json);
    return conclude(JSON_TYPE, body, error);
}

static struct http_response serve_detail(struct site *site, const struct http_request *request,
                                         const char *name)
{
    static const struct {
        const char *name;
        struct error *(*follow)(struct site *, const struct http_request *, struct json *);
    } routes[] = {
        {"window", route_window},         {"period", route_period},
        {"histograms", route_histograms}, {"comparison", route_comparison},
        {"listing", route_listing},
    };

    for (size_t i = 0; !site->diff && i < ARRAY_SIZE(routes); i++) {
        if (strcmp(name, routes[i].name) != 0)
            continue;
        if (!site->overview)
            return refuse(HTTP_UNAVAILABLE, "the trace is still being decoded");
        struct text body = {0};
        struct error *error = routes[i].follow(site, request, &(struct json){.text = &body});
        return conclude(JSON_TYPE, body, error);
    }
    return refuse(HTTP_NOT_FOUND, "there is no such page");
}

struct http_response site_respond(struct site *site, const struct http_request *request)
{
    const char *route = route_of(site, request->path);
    if (!is_own_host(site, request->host) || !route)
        return refuse(HTTP_FORBIDDEN, "open the address that `ptscope view` printed");
    if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0)
        return refuse(HTTP_BAD_METHOD, "nothing here can be changed");
    if (!*route)
        return serve_page();
    return strcmp(route, "summary") == 0 ? serve_summary(site) : serve_detail(site, request, route);
}
