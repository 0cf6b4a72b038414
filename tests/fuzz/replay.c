/* The main() of a target that is built without libFuzzer: runs it once on each file of a directory. */
#include <stdio.h>

#include "core/base/file.h"
#include "tests/fuzz/fuzz.h"

static void replay(const char *path)
{
    CLEANUP(buffer_done) Buffer content = { 0 };

    fprintf(stderr, "%s\n", path);
    require(file_read(path, 1 << 20, &content) == 0);

    /* The buffer has room to spare, which would hide a read past the end. */
    CLEANUP(freep) uint8_t *exact = malloc(MAX(content.length, 1U));
    require(exact);
    LLVMFuzzerTestOneInput(memcpy(exact, content.data, content.length), content.length);
}

int main(int argc, char **argv)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings names = { 0 };

    if (argc != 2 || file_list(&arena, &names, "%s", argv[1]) < 0 || names.n == 0) {
        fprintf(stderr, "usage: %s DIRECTORY, which has at least one input\n", argv[0]);
        return 2;
    }
    FOR_EACH(name, names)
        replay(arena_printf(&arena, "%s/%s", argv[1], *name));
    return 0;
}
