/* What the lexer, the grammar and formula_parse() share. */
#pragma once

#include <setjmp.h>

#include "core/base/map.h"
#include "core/expr/expr.h"

/* A token: where it is in the text. */
typedef struct ExprSpan {
    size_t offset, length;
} ExprSpan;

typedef struct ExprParser {
    Formula *formula;
    Arena *arena;
    unsigned instance;
    ExprSpan token; /* the one read last */
    Error *error;
    int result;

    Arena lexer_memory;
    Map leaves;           /* the last one of each name */
    jmp_buf lexer_failed; /* flex has no other way to report that memory ran out */
} ExprParser;

/* These return NULL, with `result` set, when parsing has to stop. */
Expr *expr_parser_number(ExprParser *parser, ExprSpan span);
Expr *expr_parser_literal(ExprParser *parser, ExprSpan span);
Expr *expr_parser_leaf(ExprParser *parser, ExprOp op, ExprSpan span);
Expr *expr_parser_node(ExprParser *parser, ExprOp op, ExprSpan span, Expr *a, Expr *b, Expr *c);

/* Refuse the token read last. */
void expr_parser_bad_character(ExprParser *parser);
void expr_parser_unexpected(ExprParser *parser, const char *expected);

/* Runs the lexer and the grammar over the formula's text. */
void expr_parser_run(ExprParser *parser);
