#include "daemon/collector/yaml_file.h"

#include "core/base/text.h"

/* libyaml's time grows with the square of the depth and of the anchors, and it takes 200 bytes for a node. */
enum { SIZE_LIMIT = 1 << 20, DEPTH_LIMIT = 64, ANCHOR_LIMIT = 1000, TOKEN_LIMIT = 50000 };

/* With every alias written out. A node counts for some bytes beside its text. */
enum { EXPANDED_LIMIT = 2 << 20, NODE_WEIGHT = 32 };

#define refuse(file, ...) error_set((file)->error, -EINVAL, __VA_ARGS__)

typedef struct Tally {
    size_t n_tokens, n_anchors, depth;
} Tally;

static int count_token(YamlFile *file, Tally *tally, const yaml_token_t *token)
{
    switch (token->type) {
    case YAML_TAG_DIRECTIVE_TOKEN: /* libyaml copies its text into every node that uses it */
        return refuse(file, "%%TAG is not supported");
    case YAML_ANCHOR_TOKEN:
        tally->n_anchors++;
        break;
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
        tally->depth++;
        break;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
        if (tally->depth > 0)
            tally->depth--;
        break;
    default:
        break;
    }
    if (tally->n_anchors > ANCHOR_LIMIT)
        return refuse(file, "more than %d anchors", ANCHOR_LIMIT);
    if (tally->depth > DEPTH_LIMIT)
        return refuse(file, "nested more than %d deep", DEPTH_LIMIT);
    if (++tally->n_tokens > TOKEN_LIMIT)
        return refuse(file, "more than %d keys, values and marks", TOKEN_LIMIT);
    return 0;
}

static bool memory_ran_out(const yaml_parser_t *parser)
{
    return parser->error == YAML_MEMORY_ERROR || !parser->problem;
}

/* Comes before any tree is built. Bad syntax is left for the parser, which stops there too, or earlier. */
static int check_tokens(YamlFile *file, const char *path, yaml_parser_t *scanner)
{
    Tally tally = { 0 };

    for (;;) {
        CLEANUP(yaml_token_delete) yaml_token_t token = { 0 };

        if (!yaml_parser_scan(scanner, &token))
            return memory_ran_out(scanner) ? -ENOMEM : 0;
        if (token.type == YAML_STREAM_END_TOKEN)
            return 0;

        int r = count_token(file, &tally, &token);
        if (r < 0)
            return error_prefix(file->error, r, "%s:%zu", path, token.start_mark.line + 1);
    }
}

/* The depth also ends an alias that stands inside its own anchor. */
static bool fits_expanded(YamlFile *file, const yaml_node_t *node, size_t depth, size_t *size)
{
    *size += NODE_WEIGHT;
    if (node->type == YAML_SCALAR_NODE)
        *size += node->data.scalar.length;
    if (*size > EXPANDED_LIMIT || depth > DEPTH_LIMIT)
        return false;

    if (node->type == YAML_SEQUENCE_NODE)
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            if (!fits_expanded(file, yaml_file_node(file, *item), depth + 1, size))
                return false;
    if (node->type == YAML_MAPPING_NODE)
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             pair < node->data.mapping.pairs.top; pair++)
            if (!fits_expanded(file, yaml_file_node(file, pair->key), depth + 1, size) ||
                !fits_expanded(file, yaml_file_node(file, pair->value), depth + 1, size))
                return false;
    return true;
}

static int load_document(YamlFile *file, const char *path, yaml_parser_t *parser, yaml_document_t *document)
{
    if (yaml_parser_load(parser, document))
        return 0;
    if (memory_ran_out(parser))
        return -ENOMEM;
    if (parser->error == YAML_READER_ERROR)
        return refuse(file, "%s: %s; save the file as UTF-8", path, parser->problem);
    return refuse(file, "%s:%zu: this is not YAML: %s%s", path, parser->problem_mark.line + 1,
                  parser->problem, *parser->buffer.pointer == '\t' ? "; indent with blanks, not tabs" : "");
}

static int load_only_document(YamlFile *file, const char *path, yaml_parser_t *parser)
{
    int r = load_document(file, path, parser, &file->document);
    if (r < 0)
        return r;

    for (;;) {
        CLEANUP(yaml_document_delete) yaml_document_t further = { 0 };

        r = load_document(file, path, parser, &further);
        if (r < 0 || !yaml_document_get_root_node(&further))
            return r;
        if (!yaml_is_null(yaml_document_get_root_node(&further)))
            return refuse(file, "%s:%zu: a second document, whose settings would be ignored", path,
                          further.start_mark.line + 1);
    }
}

static int start_parser(yaml_parser_t *parser, const char *bytes, size_t length)
{
    if (!yaml_parser_initialize(parser))
        return -ENOMEM;
    yaml_parser_set_input_string(parser, (const unsigned char *)bytes, length);
    return 0;
}

int yaml_file_parse(YamlFile *file, const char *path, const char *bytes, size_t length, Error *error)
{
    *file = (YamlFile){ .error = error };
    if (length > SIZE_LIMIT)
        return refuse(file, "%s: the file is larger than %d MiB", path, SIZE_LIMIT >> 20);

    yaml_parser_t parser;
    int r = start_parser(&parser, bytes, length);
    if (r < 0)
        return r;
    r = check_tokens(file, path, &parser);
    yaml_parser_delete(&parser);
    if (r < 0)
        return r;

    r = start_parser(&parser, bytes, length);
    if (r < 0)
        return r;
    r = load_only_document(file, path, &parser);
    yaml_parser_delete(&parser);
    if (r < 0)
        return r;

    const yaml_node_t *root = yaml_file_root(file);
    if (root && !fits_expanded(file, root, 0, &(size_t){ 0 }))
        return refuse(
            file, "%s: with its aliases written out, it is larger than %d MiB or nested more than %d deep",
            path, EXPANDED_LIMIT >> 20, DEPTH_LIMIT);
    return 0;
}

void yaml_file_done(YamlFile *file)
{
    yaml_document_delete(&file->document);
    arena_done(&file->arena);
}

const yaml_node_t *yaml_file_root(YamlFile *file)
{
    const yaml_node_t *root = yaml_document_get_root_node(&file->document);

    return root && !yaml_is_null(root) ? root : NULL;
}

const yaml_node_t *yaml_file_node(YamlFile *file, int index)
{
    return yaml_document_get_node(&file->document, index);
}

static bool is_plain(const yaml_node_t *node, const char *text)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           text_equal((const char *)node->data.scalar.value, text);
}

bool yaml_is_null(const yaml_node_t *node)
{
    static const char *const spellings[] = { "", "~", "null", "Null", "NULL" };

    for (size_t i = 0; i < ELEMENTS(spellings); i++)
        if (is_plain(node, spellings[i]))
            return true;
    return false;
}

const char *yaml_text(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    if (yaml_is_null(node))
        return "";

    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

int yaml_file_refuse_repeat(YamlFile *file, const YamlEntries *entries, const YamlEntry *entry)
{
    for (const YamlEntry *earlier = entries->items; earlier < entry; earlier++)
        if (text_equal(earlier->key, entry->key))
            return refuse(file, "it is already set on line %zu", earlier->key_node->start_mark.line + 1);
    return 0;
}

/* Of a list of mappings the first wins, and so it is added last. */
static int merge(YamlFile *file, const yaml_node_t *value, YamlEntries *entries)
{
    if (value->type != YAML_SEQUENCE_NODE)
        return yaml_file_add_entries(file, value, entries);

    for (const int *item = value->data.sequence.items.top; item > value->data.sequence.items.start; item--) {
        int r = yaml_file_add_entries(file, yaml_file_node(file, item[-1]), entries);
        if (r < 0)
            return r;
    }
    return 0;
}

/* `own` has the entries that are written in the same mapping, where no key may come twice. */
static int add_entry(YamlFile *file, YamlEntry entry, YamlEntries *own, YamlEntries *entries)
{
    if (!entry.key)
        return refuse(file, "expected a text");
    if (entries->n == YAML_ENTRY_LIMIT)
        return refuse(file, "more than %d entries", YAML_ENTRY_LIMIT);
    if (array_push(&file->arena, own, entry) < 0 || array_push(&file->arena, entries, entry) < 0)
        return -ENOMEM;
    return yaml_file_refuse_repeat(file, own, &own->items[own->n - 1]);
}

/* Unlike YAML's specification, Go merges where the `<<` stands, so that it overrides the keys above it. */
int yaml_file_add_entries(YamlFile *file, const yaml_node_t *mapping, YamlEntries *entries)
{
    YamlEntries own = { 0 };

    if (mapping->type != YAML_MAPPING_NODE)
        return refuse(file, "expected lines of the form 'key: value'");

    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_file_node(file, pair->key), *value = yaml_file_node(file, pair->value);
        int r;

        file->culprit = key;
        if (is_plain(key, "<<"))
            r = merge(file, value, entries);
        else
            r = add_entry(file, (YamlEntry){ key, value, yaml_text(key) }, &own, entries);
        if (r < 0)
            return r;
    }
    return 0;
}
