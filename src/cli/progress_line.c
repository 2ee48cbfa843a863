#include "cli/question.h"

#include <stdio.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "cli/cli.h"
#include "render/terminal.h"

#define ERASE_LINE "\r\033[K"

enum {
    FIRST_DELAY_NS = 1000000000,
    INTERVAL_NS = 100000000,
};

static void draw(void *context, uint64_t done, uint64_t total)
{
    struct progress_line *line = context;
    uint64_t now = monotonic_ns();
    pthread_mutex_lock(&line->lock);
    if (now >= line->next_drawing) {
        double parts = (double)line->part + (done < total ? (double)done / (double)total : 1);
        fprintf(stderr, ERASE_LINE "decoding: %.0f%%", 100 * parts / (double)line->part_count);
        line->next_drawing = now + INTERVAL_NS;
        line->is_shown = true;
    }
    pthread_mutex_unlock(&line->lock);
}

static void erase(struct progress_line *line)
{
    if (line->is_shown)
        fputs(ERASE_LINE, stderr);
    line->is_shown = false;
}

static void write_note(void *context, const char *message)
{
    struct progress_line *line = context;
    pthread_mutex_lock(&line->lock);
    erase(line);
    notes_add(&cli_notes, "%s", message);
    pthread_mutex_unlock(&line->lock);
}

void progress_line_init(struct progress_line *line)
{
    *line = (struct progress_line){
        .progress = {is_capable_terminal(STDERR_FILENO) ? draw : NULL, line},
        .notes = {write_note, line},
        .part_count = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .next_drawing = monotonic_ns() + FIRST_DELAY_NS,
    };
}

void progress_line_erase(struct progress_line *line)
{
    pthread_mutex_lock(&line->lock);
    erase(line);
    pthread_mutex_unlock(&line->lock);
}
