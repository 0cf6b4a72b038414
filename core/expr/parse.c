#include "core/expr/parse.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/base/typo.h"

static Expr *out_of_memory(ExprParser *parser)
{
    parser->result = -ENOMEM;
    return NULL;
}

static Expr *placed(ExprParser *parser, Expr *expr, ExprSpan span)
{
    if (!expr)
        return out_of_memory(parser);
    expr->offset = span.offset;
    return expr;
}

Expr *expr_parser_number(ExprParser *parser, ExprSpan span)
{
    const char *text = parser->formula->text;
    const char *digits = arena_strndup(&parser->lexer_memory, text + span.offset, span.length);
    if (!digits)
        return out_of_memory(parser);

    errno = 0;
    double number = strtod(digits, NULL);
    if (errno == ERANGE) {
        parser->result = error_at(parser->error, text, span.offset, "the number is out of range");
        return NULL;
    }
    return placed(parser, expr_new_number(parser->arena, number), span);
}

static bool is_leaf_for(const Expr *leaf, ExprOp op, const char *name)
{
    return leaf->op == op && text_equal(leaf->name, name);
}

static Expr *intern_leaf(ExprParser *parser, ExprOp op, const char *name, ExprSpan span)
{
    Exprs *leaves = &parser->formula->leaves;
    Expr *namesake = map_get(&parser->leaves, name);

    if (namesake && is_leaf_for(namesake, op, name))
        return namesake;
    for (size_t i = 0; namesake && i < leaves->n; i++)
        if (is_leaf_for(leaves->items[i], op, name))
            return leaves->items[i];

    Expr *leaf = placed(parser, expr_new_leaf(parser->arena, op, name, NULL), span);
    if (!leaf || array_push(parser->arena, leaves, leaf) < 0 ||
        map_put(&parser->lexer_memory, &parser->leaves, name, leaf) < 0)
        return out_of_memory(parser);
    return leaf;
}

static Expr *intern_literal(ExprParser *parser, Literal literal, ExprSpan span)
{
    Expr *leaf = intern_leaf(parser, EXPR_LITERAL, literal_name(literal), span);
    if (leaf)
        leaf->literal = literal;
    return leaf;
}

Expr *expr_parser_literal(ExprParser *parser, ExprSpan span)
{
    const char *text = parser->formula->text;
    Suggestion suggestion = { .wanted =
                                  arena_strndup(&parser->lexer_memory, text + span.offset, span.length) };
    if (!suggestion.wanted)
        return out_of_memory(parser);

    for (Literal literal = 0; literal < N_LITERALS; literal++)
        if (text_equal_nocase(suggestion.wanted, literal_name(literal)))
            return intern_literal(parser, literal, span);

    Error hint = { "" };
    for (Literal literal = 0; literal < N_LITERALS; literal++)
        suggestion_offer(&suggestion, literal_name(literal));
    suggestion_append(&suggestion, &hint);
    parser->result = error_at(parser->error, text, span.offset, "unknown literal '%.60s'%s",
                              suggestion.wanted, hint.message);
    return NULL;
}

Expr *expr_parser_leaf(ExprParser *parser, ExprOp op, ExprSpan span)
{
    CLEANUP(buffer_done) Buffer name = { 0 };
    const char *written = parser->formula->text + span.offset;

    for (size_t i = 0; i < span.length; i++)
        if (written[i] == '?')
            buffer_printf(&name, "%u", parser->instance);
        else if (written[i] != '\\')
            buffer_append(&name, &written[i], 1);

    const char *copy = buffer_text(&name) ? arena_strdup(parser->arena, name.data) : NULL;
    return copy ? intern_leaf(parser, op, copy, span) : out_of_memory(parser);
}

Expr *expr_parser_node(ExprParser *parser, ExprOp op, ExprSpan span, Expr *a, Expr *b, Expr *c)
{
    Expr *expr = placed(parser, expr_new(parser->arena, op, a, b, c), span);
    if (expr && expr->depth > EXPR_MAX_DEPTH) {
        parser->result = error_at(parser->error, parser->formula->text, span.offset,
                                  "the formula is more than %d operations deep", EXPR_MAX_DEPTH);
        return NULL;
    }
    return expr;
}

static const char *advice_on(char c)
{
    switch (c) {
    case '=':
    case '!':
        return "; the only comparisons are < and >, and = in an event belongs between its two @";
    case '\\':
        return "; only \\-, \\, and \\= are escapes";
    case '#':
        return "; a literal's name follows it directly";
    default:
        return "";
    }
}

void expr_parser_bad_character(ExprParser *parser)
{
    const char *text = parser->formula->text, *at = text + parser->token.offset;
    size_t length = text_utf8_length(at);

    if (length == 0 || (unsigned char)*at < ' ')
        parser->result =
            error_at(parser->error, text, parser->token.offset, "unexpected byte 0x%02x", (unsigned char)*at);
    else if (typo_explain(at))
        parser->result = error_at(parser->error, text, parser->token.offset,
                                  "unexpected character '%.*s'; %s", (int)length, at, typo_explain(at));
    else
        parser->result = error_at(parser->error, text, parser->token.offset, "unexpected character '%.*s'%s",
                                  (int)length, at, advice_on(*at));
}

/* Whether the comma is between two numbers. In r1,2 the digit before it is part of a name. */
static bool is_decimal_comma(const char *text, const char *comma)
{
    const char *start = comma;

    while (start > text && (isalnum((unsigned char)start[-1]) || strchr("_.:@", start[-1])))
        start--;
    return start < comma && start + strspn(start, "0123456789.") == comma && isdigit((unsigned char)comma[1]);
}

/* Of a comma that is one too many, or the one before it in the same brackets, as in max(0,5, a). */
static const char *blame_decimal_comma(const char *text, const char *comma)
{
    int depth = 0;

    for (const char *at = comma; depth >= 0 && at > text; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0 && *at == ',' && is_decimal_comma(text, at))
            return at;
    }
    return NULL;
}

void expr_parser_unexpected(ExprParser *parser, const char *expected)
{
    const char *text = parser->formula->text;
    ExprSpan token = parser->token;
    const char *comma = text[token.offset] == ',' ? blame_decimal_comma(text, text + token.offset) : NULL;

    if (comma)
        parser->result = error_at(parser->error, text, (size_t)(comma - text), TYPO_DECIMAL_COMMA);
    else if (token.length == 0)
        parser->result =
            error_at(parser->error, text, token.offset, "expected %s, but the formula ends", expected);
    else
        parser->result = error_at(parser->error, text, token.offset, "expected %s, not '%.*s'", expected,
                                  (int)MIN(token.length, 60), text + token.offset);
}

int formula_parse(Formula *formula, Arena *arena, const char *text, unsigned instance, Error *error)
{
    if (strnlen(text, EXPR_MAX_LENGTH + 1) > EXPR_MAX_LENGTH)
        return error_set(error, -EINVAL, "the formula is longer than %d bytes", EXPR_MAX_LENGTH);

    Formula parsed = { .text = text };
    ExprParser parser = { .formula = &parsed, .arena = arena, .instance = instance, .error = error };
    expr_parser_run(&parser);
    arena_done(&parser.lexer_memory);
    if (parser.result < 0)
        return parser.result;
    *formula = parsed;
    return 0;
}
