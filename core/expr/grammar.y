/* The grammar of the metric language. Building nodes and wording errors is left to parse.c. */

%define api.pure full
%define api.prefix {expr_}
%define api.token.prefix {TOKEN_}
%define parse.error custom
%define parse.lac full
%param {void *scanner}
%parse-param {ExprParser *parser}
%expect 0

%code requires {
#include "core/expr/parse.h"
}

%code {
int expr_lex(EXPR_STYPE *value, void *scanner);

/* Bison calls this only when its stack is full. */
static void expr_error(void *scanner, ExprParser *parser, const char *message)
{
    parser->result = error_at(parser->error, parser->formula->text, parser->token.offset,
                              "the formula is nested too deeply");
}

#define YIELD(result, expr) do { if (!((result) = (expr))) YYABORT; } while (0)
#define BINARY(result, op, span, a, b) YIELD(result, expr_parser_node(parser, op, span, a, b, NULL))
}

%union {
    ExprSpan span;
    Expr *expr;
    ExprOp op;
}

%token <span> NUMBER ID LITERAL IF ELSE MIN MAX RATIO SOURCE_COUNT HAS_EVENT CPUID AGGR_NR EVENT_SCALE '('
%type <expr> choice value
%type <op> function query

%left <span> '|'
%left <span> '^'
%left <span> '&'
%left <span> '<' '>'
%left <span> '+' '-'
%left <span> '*' '/' '%'
%precedence NEGATION

%%

formula
    : choice                            { parser->formula->root = $1; }
    ;

choice
    : value
    | value IF value ELSE choice        { YIELD($$, expr_parser_node(parser, EXPR_IF, $2, $1, $3, $5)); }
    ;

value
    : NUMBER                            { YIELD($$, expr_parser_number(parser, $1)); }
    | ID                                { YIELD($$, expr_parser_leaf(parser, EXPR_ID, $1)); }
    | LITERAL                           { YIELD($$, expr_parser_literal(parser, $1)); }
    | '(' choice ')'                    { $$ = $2; }
    | '-' value %prec NEGATION          { BINARY($$, EXPR_NEGATE, $1, $2, NULL); }
    | value '|' value                   { BINARY($$, EXPR_OR, $2, $1, $3); }
    | value '^' value                   { BINARY($$, EXPR_XOR, $2, $1, $3); }
    | value '&' value                   { BINARY($$, EXPR_AND, $2, $1, $3); }
    | value '<' value                   { BINARY($$, EXPR_LESS, $2, $1, $3); }
    | value '>' value                   { BINARY($$, EXPR_GREATER, $2, $1, $3); }
    | value '+' value                   { BINARY($$, EXPR_ADD, $2, $1, $3); }
    | value '-' value                   { BINARY($$, EXPR_SUBTRACT, $2, $1, $3); }
    | value '*' value                   { BINARY($$, EXPR_MULTIPLY, $2, $1, $3); }
    | value '/' value                   { BINARY($$, EXPR_DIVIDE, $2, $1, $3); }
    | value '%' value                   { BINARY($$, EXPR_MODULO, $2, $1, $3); }
    | function '(' value ',' value ')'  { BINARY($$, $1, $2, $3, $5); }
    | query '(' ID ')'                  { YIELD($$, expr_parser_leaf(parser, $1, $3)); }
    ;

function
    : MIN                               { $$ = EXPR_MIN; }
    | MAX                               { $$ = EXPR_MAX; }
    | RATIO                             { $$ = EXPR_RATIO; }
    ;

query
    : SOURCE_COUNT                      { $$ = EXPR_SOURCE_COUNT; }
    | HAS_EVENT                         { $$ = EXPR_HAS_EVENT; }
    | CPUID                             { $$ = EXPR_CPUID; }
    | AGGR_NR                           { $$ = EXPR_AGGR_NR; }
    | EVENT_SCALE                       { $$ = EXPR_EVENT_SCALE; }
    ;

%%

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, ExprParser *parser)
{
    /* The first of these that could come next describes all that could. */
    static const struct {
        yysymbol_kind_t token;
        const char *wording;
    } expectations[] = {
        { YYSYMBOL_NUMBER, "a number, a name or '('" },
        { YYSYMBOL_ID, "a name" },
        { YYSYMBOL_ELSE, "an operator or 'else'" },
        { YYSYMBOL_YYEOF, "an operator" },
    };
    yysymbol_kind_t expected[YYNTOKENS];
    int n = yypcontext_expected_tokens(context, expected, YYNTOKENS);

    for (size_t i = 0; i < ELEMENTS(expectations); i++)
        for (int j = 0; j < n; j++)
            if (expected[j] == expectations[i].token) {
                expr_parser_unexpected(parser, expectations[i].wording);
                return 0;
            }

    /* What is left is punctuation, which sorts after the operators. */
    expr_parser_unexpected(parser, n > 0 ? yysymbol_name(expected[n - 1]) : "something else");
    return 0;
}
