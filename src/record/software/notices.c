#include "record/software/notices.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "record/software/program.h"

enum {
    SHOWN_BYTES = 8
};

static bool is_new(struct notices *notices, const struct tracer_datagram *datagram)
{
    uint64_t hash = hash_bytes(datagram->payload, datagram->size);
    for (size_t i = 0; i < notices->count; i++) {
        if (notices->hashes[i] == hash)
            return false;
    }
    if (notices->count == ARRAY_SIZE(notices->hashes))
        return false;
    notices->hashes[notices->count++] = hash;
    return true;
}

static void add_bad_instruction(const struct notices *notices,
                                const struct tracer_datagram *datagram)
{
    struct text bytes = {0};
    for (size_t i = 0; i < MIN(datagram->size, SHOWN_BYTES); i++)
        text_printf(&bytes, " %02x", datagram->payload[i]);
    notes_add(notices->notes,
              "process %d got SIGILL at 0x%" PRIx64 " (bytes%s): Valgrind cannot run that "
              "instruction; if it is a valid one, such as AVX-512 or SHA, build without it "
              "(-march=x86-64-v3) or use PT hardware",
              datagram->message.pid, datagram->message.address, text_string(&bytes));
    text_deinit(&bytes);
}

bool notices_take(struct notices *notices, const struct tracer_datagram *datagram)
{
    const struct tracer_message *message = &datagram->message;
    if (message->type == TRACER_BAD_INSTRUCTION) {
        if (is_new(notices, datagram))
            add_bad_instruction(notices, datagram);
        return true;
    }
    if (message->type != TRACER_UNTRACED_EXEC)
        return false;

    notices->command_ran_untraced |= message->pid == notices->command;
    if (is_new(notices, datagram)) {
        notes_add(notices->notes, "process %d goes on untraced: %s %s", message->pid,
                  (const char *)datagram->payload,
                  program_obstacle_text((enum program_obstacle)message->obstacle));
    }
    return true;
}

void notices_add_survivors(const struct notices *notices)
{
    notes_add(notices->notes, "processes that the command left behind are no longer traced, but "
                              "stay slow until they end or exec; have the command wait for them");
}

void notices_add_unfinished_command(const struct notices *notices)
{
    if (!notices->command_ran_untraced) {
        notes_add(notices->notes, "Valgrind gave up on the command, so the trace ends early; "
                                  "'valgrind --tool=none COMMAND' should say why");
    }
}
