/*
 * Prints all that libptscope delivers, a line for each instruction, branch and other event, for
 * test_library_parallel.py to compare with `ptscope script`.
 *
 *     list_events read|fold KINDS WORKERS START END RECORDING
 *     list_events read|fold KINDS WORKERS START END RAW_TRACE ELF BASE
 */
#include <inttypes.h>
#include <ptscope/ptscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(struct ptscope_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", ptscope_error_message(error));
        ptscope_error_destroy(error);
        exit(EXIT_FAILURE);
    }
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void print_origin(const struct ptscope_event *event, const char *kind)
{
    printf("%s\t%s\t%d\t%d\t%d\t%" PRIu64, kind, or_dash(event->comm), event->pid, event->tid,
           event->cpu, event->time);
}

static void print_instruction(const struct ptscope_event *event, uint64_t address, unsigned size)
{
    struct ptscope_symbol symbol = {.size = sizeof(symbol)};
    ptscope_space_find_symbol(event->space, address, &symbol);
    unsigned line;
    const char *file = ptscope_space_find_line(event->space, address, &line);
    print_origin(event, "instruction");
    printf("\t%" PRIx64 "\t%u\t%s\t%" PRIx64 "\t%s\t%s:%u\n", address, size, or_dash(symbol.name),
           address - symbol.start, or_dash(symbol.binary), or_dash(file), line);
}

static void print_run(const struct ptscope_event *event, const struct ptscope_run *run)
{
    uint64_t address = run->first;
    for (uint32_t i = 0; i < run->count; address += run->sizes[i++]) {
        print_instruction(event, address, run->sizes[i]);
        if (i + 1 == run->count && address != run->last)
            abort();
    }
    if (run->flags & PTSCOPE_RUN_BRANCH) {
        print_origin(event, "branch");
        printf("\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx32 "\n", run->last, run->target, run->flags);
    }
}

static bool print_event(void *workers, unsigned worker, const struct ptscope_event *event)
{
    if (worker >= *(const uint32_t *)workers)
        abort();
    flockfile(stdout);
    for (size_t i = 0; i < event->run_count; i++)
        print_run(event, &event->runs[i]);
    if (event->kind != PTSCOPE_EVENT_FLOW) {
        print_origin(event, "event");
        printf("\t%" PRIx64 "\t%" PRIu32 "\t%" PRIu64 "\t%s\n", event->address, event->kind,
               event->value, or_dash(event->name));
    }
    funlockfile(stdout);
    return true;
}

static struct ptscope_recording *open_raw(const char *path, const char *elf, uint64_t base)
{
    char packets[1 << 16];
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    struct ptscope_image *image;
    check(ptscope_image_create(&image));
    check(ptscope_image_add_elf(image, elf, base));
    struct ptscope_raw_trace trace = {sizeof(trace), packets,
                                      fread(packets, 1, sizeof(packets), file), .image = image};
    fclose(file);

    struct ptscope_recording *recording;
    struct ptscope_error *error = ptscope_recording_open_raw(&trace, NULL, &recording);
    ptscope_image_destroy(image);
    check(error);
    return recording;
}

static void read_in_order(struct ptscope_recording *recording,
                          struct ptscope_decode_options *options)
{
    struct ptscope_reader *reader;
    check(ptscope_reader_create(recording, options, &reader));
    for (const struct ptscope_event *event; check(ptscope_reader_next(reader, &event)), event;)
        print_event(&options->workers, 0, event);
    ptscope_reader_destroy(reader);
}

int main(int argc, char **argv)
{
    if (argc != 7 && argc != 9)
        return EXIT_FAILURE;
    struct ptscope_decode_options options = {
        .size = sizeof(options),
        .kinds = (uint32_t)strtoul(argv[2], NULL, 0),
        .workers = (uint32_t)strtoul(argv[3], NULL, 0),
        .start_time = strtoull(argv[4], NULL, 0),
        .end_time = strtoull(argv[5], NULL, 0),
    };
    struct ptscope_recording *recording;
    if (argc == 9)
        recording = open_raw(argv[6], argv[7], strtoull(argv[8], NULL, 0));
    else
        check(ptscope_recording_open(argv[6], NULL, &recording));

    if (strcmp(argv[1], "fold") == 0)
        check(ptscope_fold(recording, &options, print_event, &options.workers));
    else
        read_in_order(recording, &options);
    ptscope_recording_destroy(recording);
    return EXIT_SUCCESS;
}
