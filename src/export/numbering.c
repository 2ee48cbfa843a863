#include "export/formats.h"

#include "export/writer.h"

struct entry {
    uint64_t number;
    char text[];
};

struct numbered numbering_add(struct numbering *numbering, const char *string)
{
    struct text *draft = &numbering->scratch;
    draft->size = 0;
    text_fill(draft, '\0', sizeof(struct entry));
    text_add_name(draft, string, "");
    text_add_char(draft, '\0');

    struct entry *entry =
        draft->failed ? NULL
                      : intern(&numbering->strings, draft->data, sizeof(*entry), draft->size);
    numbering->failed |= !entry;
    if (!entry || entry->number)
        return (struct numbered){entry ? entry->number : 0, NULL};
    entry->number = numbering->strings.objects.count;
    return (struct numbered){entry->number, entry->text};
}

void numbering_deinit(struct numbering *numbering)
{
    interner_deinit(&numbering->strings);
    text_deinit(&numbering->scratch);
}
