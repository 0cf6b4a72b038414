#include "core/base/shortage.h"

#include <errno.h>

static int noted;

bool is_shortage(int result)
{
    return result == -ENOMEM || result == -ENOBUFS || result == -ENFILE || result == -EMFILE;
}

int shortage_note(int result)
{
    if (noted == 0 && is_shortage(result))
        noted = result;
    return result;
}

bool shortage_is_noted(void)
{
    return noted != 0;
}

int shortage_take(void)
{
    int result = noted;

    noted = 0;
    return result;
}
