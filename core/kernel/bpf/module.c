#include "core/kernel/bpf/module.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "core/base/text.h"
#include "core/kernel/bpf/images.h"

typedef struct Mapping {
    void *address;
    size_t size;
} Mapping;

typedef struct Attachment {
    const char *program;
    struct bpf_link *link;
} Attachment;

struct BpfModule {
    Arena arena;
    struct bpf_object *object;
    ARRAY(Attachment) attachments;
    ARRAY(Mapping) mappings;
    struct ring_buffer *ring;
    BpfListener *listener;
    void *context;
};

void bpf_module_free(BpfModule *module)
{
    if (!module)
        return;
    FOR_EACH(attachment, module->attachments)
        bpf_link__destroy(attachment->link);
    FOR_EACH(mapping, module->mappings)
        munmap(mapping->address, mapping->size);
    ring_buffer__free(module->ring);
    bpf_object__close(module->object);
    arena_done(&module->arena);
    free(module);
}

static int configure(struct bpf_object *object, const BpfRequest *request)
{
    int r = 0;

    if (request->constants)
        r = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), request->constants,
                                       request->constants_size);
    for (const BpfMapSize *size = request->maps; r == 0 && size->name; size++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, size->name);

        if (size->entries > UINT32_MAX)
            return -E2BIG;
        if (size->entries > 0)
            r = bpf_map__set_max_entries(map, (uint32_t)size->entries);
        if (r == 0 && size->value_size > 0)
            r = bpf_map__set_value_size(map, (uint32_t)size->value_size);
    }
    return r;
}

static int attach(BpfModule *module)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, module->object) {
        if (!strchr(bpf_program__section_name(program), '/'))
            continue;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link && errno == ENOENT && bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
            continue;
        if (!link)
            return negative_errno();

        Attachment attachment = { bpf_program__name(program), link };
        if (array_push(&module->arena, &module->attachments, attachment) < 0) {
            bpf_link__destroy(link);
            return -ENOMEM;
        }
    }
    return 0;
}

/* The verifier's last words come just before its statistics. */
static const char *verdict_in(char *log)
{
    const char *verdict = NULL;

    for (char *line; (line = strsep(&log, "\n")) && !text_after(line, "processed ");)
        verdict = *line ? line : verdict;
    return verdict;
}

/* The parsed information takes several times the size of its file. */
static bool has_room_for_btf(void)
{
    enum { AMPLE = 32 << 20 };
    void *room = mmap(NULL, AMPLE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return room != MAP_FAILED && munmap(room, AMPLE) == 0;
}

static int explain(int code, char *log, Error *error)
{
    const char *verdict = verdict_in(log);

    if (code == -EPERM)
        return error_set(error, code,
                         "BPF is not permitted; it takes CAP_BPF and CAP_PERFMON, and the system call bpf");
    if (verdict)
        return error_set(error, -EOPNOTSUPP, "the kernel's verifier refuses the BPF program: %.200s",
                         verdict);
    /* libbpf gives no cause for this. If the file is there, it is memory that was lacking to read it. */
    if (code == -ESRCH && access("/sys/kernel/btf/vmlinux", R_OK) == 0 && !has_room_for_btf())
        return error_set(error, -ENOMEM, "there is no memory to read the kernel's type information for BPF");
    if (code == -ESRCH)
        return error_set(error, code,
                         "BPF needs the kernel's type information, and /sys/kernel/btf/vmlinux gives none");
    return error_set(error, code == -EINVAL ? -EOPNOTSUPP : code, "the kernel refuses BPF: %s",
                     strerror(-code));
}

static int load(BpfModule *module, const BpfRequest *request, char *log, size_t log_size)
{
    const BpfImage *image = bpf_images;

    while (image->name && !text_equal(image->name, request->name))
        image++;
    if (!image->name) /* it is not built for this architecture */
        return -EOPNOTSUPP;
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = request->name);
    module->object = bpf_object__open_mem(image->bytes, image->size, &options);
    if (!module->object)
        return negative_errno();

    struct bpf_program *program;
    bpf_object__for_each_program(program, module->object)
        bpf_program__set_log_buf(program, log, log_size);
    return configure(module->object, request) ?: bpf_object__load(module->object) ?: attach(module);
}

int bpf_module_load(BpfModule **out, const BpfRequest *request, Error *error)
{
    enum { LOG_SIZE = 1 << 20 };
    CLEANUP(bpf_module_freep) BpfModule *module = calloc(1, sizeof(*module));
    char *log = calloc(1, LOG_SIZE);

    libbpf_set_print(NULL);
    int r = module && log ? load(module, request, log, LOG_SIZE) : -ENOMEM;
    if (r < 0)
        r = explain(r, log, error);
    else
        *out = STEAL(module);

    /* libbpf has read the kernel's types, which take megabytes. */
    free(log);
    malloc_trim(0);
    return r;
}

void bpf_module_detach(BpfModule *module, const char *name)
{
    FOR_EACH(attachment, module->attachments)
        if (text_equal(attachment->program, name))
            bpf_link__destroy(STEAL(attachment->link));
}

static int iterate(const struct bpf_link *link)
{
    CLEANUP(closep) int fd = bpf_iter_create(bpf_link__fd(link));
    char nothing;
    if (fd < 0)
        return fd;

    /* The program writes nothing, so one read goes to the end, unless there are a million objects. */
    while (read(fd, &nothing, sizeof(nothing)) < 0)
        if (errno != EAGAIN && errno != EINTR)
            return negative_errno();
    return 0;
}

int bpf_module_iterate(BpfModule *module, const char *name)
{
    FOR_EACH(attachment, module->attachments)
        if (text_equal(attachment->program, name))
            return iterate(attachment->link);
    return -ENOENT;
}

int bpf_module_map(const BpfModule *module, const char *name)
{
    return bpf_object__find_map_fd_by_name(module->object, name);
}

int bpf_module_program(const BpfModule *module, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(module->object, name));
}

void *bpf_module_share(BpfModule *module, const char *name)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(module->object, name);
    Mapping mapping = { .size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map) };

    mapping.address = mmap(NULL, mapping.size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    if (mapping.address == MAP_FAILED)
        return NULL;
    if (array_push(&module->arena, &module->mappings, mapping) == 0)
        return mapping.address;
    munmap(mapping.address, mapping.size);
    return NULL;
}

static int on_record(void *context, void *data, size_t size)
{
    const BpfModule *module = context;

    module->listener(module->context, *(const uint32_t *)data);
    return 0;
}

int bpf_module_listen(BpfModule *module, const char *name, BpfListener *listener, void *context)
{
    module->listener = listener;
    module->context = context;
    module->ring = ring_buffer__new(bpf_module_map(module, name), on_record, module, NULL);
    return module->ring ? 0 : negative_errno();
}

void bpf_module_dispatch(BpfModule *module)
{
    ring_buffer__consume(module->ring);
}

int bpf_map_put(int map, uint32_t key, uint32_t value)
{
    return bpf_map_update_elem(map, &key, &value, BPF_ANY);
}

void bpf_map_remove(int map, uint32_t key)
{
    bpf_map_delete_elem(map, &key);
}

bool bpf_map_has_entries(int map)
{
    uint64_t first;

    return bpf_map_get_next_key(map, NULL, &first) == 0;
}

bool bpf_map_take(int map, void *keys, void *values, uint32_t *n)
{
    uint64_t position;

    int r = bpf_map_lookup_and_delete_batch(map, NULL, &position, keys, values, n, NULL);
    if (r < 0 && r != -ENOENT) /* which only says that it has come to the end */
        *n = 0;
    return r == 0;
}

int bpf_run_on(int program, int cpu, uint64_t argument)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

    if (cpu != OWN_CPU) {
        options.flags = BPF_F_TEST_RUN_ON_CPU;
        options.cpu = (uint32_t)cpu;
    }
    int r = bpf_prog_test_run_opts(program, &options);
    return r < 0 ? r : (int)options.retval;
}
