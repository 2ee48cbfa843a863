#include "cli/annotate.h"

#include "cli/cli.h"
#include "render/profile/annotate.h"

struct request {
    const struct question *question;
    const char *name;
    struct text answer;
};

static struct error *annotate(void *context, const struct recording *recording,
                              const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct annotation annotation;
    struct error *error = annotation_init(recording, options, request->name, totals, &annotation);
    if (!error && request->question->wants_json)
        annotation_write_json(&annotation, totals, &request->answer);
    else if (!error)
        annotation_write_text(&annotation, recording, &request->question->terminal,
                              &request->answer);
    annotation_deinit(&annotation);
    return error;
}

struct error *annotate_function(struct question *question, const char *name)
{
    struct request request = {question, name, {0}};
    struct error *error = question_ask(question, annotate, &request);
    if (!error)
        error = cli_print(&request.answer);
    if (!error)
        question_warn(&question->totals, false);
    text_deinit(&request.answer);
    return error;
}
