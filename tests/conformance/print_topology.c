/*
 * Describes the machine whose sysfs and procfs are below a folder: its CPU id, whether SMT is on, and a line
 * "CPU core die socket node" for each online CPU.
 */
#include <stdio.h>

#include "core/host/host.h"

int main(int argc, char **argv)
{
    CLEANUP(host_freep) Host *host = NULL;
    Error error = { "usage: print-topology ROOT" };

    if (argc != 2 || host_read(&host, argv[1], NULL, &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    printf("%s\n%d\n", host->identity.id, host->topology.smt_on);
    FOR_EACH(cpu, host->topology.cpus)
        printf("%d %d %d %d %d\n", cpu->number, cpu->core, cpu->die, cpu->socket, cpu->node);
    return EXIT_SUCCESS;
}
