/* Reads the JSON files named on the command line and parses them: the least that loading a catalog takes. */
#include <cjson/cJSON.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void parse(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "re");

    if (!file || fstat(fileno(file), &status) < 0)
        err(EXIT_FAILURE, "%s", path);
    size_t size = (size_t)status.st_size;
    char *text = malloc(size);

    if (!text || fread(text, 1, size, file) != size)
        errx(EXIT_FAILURE, "cannot read %s", path);
    cJSON *json = cJSON_ParseWithLength(text, size);

    if (!json)
        errx(EXIT_FAILURE, "%s is not JSON", path);
    cJSON_Delete(json);
    free(text);
    fclose(file);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        parse(argv[i]);
    return EXIT_SUCCESS;
}
