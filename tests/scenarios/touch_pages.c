/* touch-pages N: causes N page faults, by writing to that many fresh pages. */
#include "tests/scenarios/touch_pages.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: touch-pages N");
    touch_pages(strtoul(argv[1], NULL, 10));
    return 0;
}
