#include "image/routine.h"

#include <string.h>

struct routine dso_find_routine(struct dso *dso, uint64_t offset)
{
    const struct symbol *symbol = dso_find_symbol(dso, offset);
    if (!symbol)
        return (struct routine){.until = offset + 1};
    return (struct routine){symbol->name, symbol->start, symbol->end,
                            strstr(symbol->name, "@plt") != NULL};
}
