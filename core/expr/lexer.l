/* The tokens of the metric language. The longest match wins; a tie goes to the earlier rule. */

%option reentrant bison-bridge prefix="expr_" extra-type="ExprParser *"
%option 8bit never-interactive nodefault noinput nounput noyywrap noyyalloc noyyrealloc noyyfree warn

%{
#include "core/expr/parse.h"
#include "grammar.h"

#define YYSTYPE EXPR_STYPE
#define YY_FATAL_ERROR(message) ((void)yy_fatal_error, longjmp(yyget_extra(yyscanner)->lexer_failed, 1))
#define YY_USER_ACTION yylval->span = advance(yyextra, (size_t)yyleng);

static ExprSpan advance(ExprParser *parser, size_t length)
{
    parser->token = (ExprSpan){ parser->token.offset + parser->token.length, length };
    return parser->token;
}
%}

number  ([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?
plain   [A-Za-z0-9_.:?]|\\[-,=]
id      ({plain}|@)+|{plain}+@({plain}|[-=,])+@{plain}*
literal #[A-Za-z0-9_.-]+

%%

"if"                return TOKEN_IF;
"else"              return TOKEN_ELSE;
"min"               return TOKEN_MIN;
"max"               return TOKEN_MAX;
"d_ratio"           return TOKEN_RATIO;
"source_count"      return TOKEN_SOURCE_COUNT;
"has_event"         return TOKEN_HAS_EVENT;
"strcmp_cpuid_str"  return TOKEN_CPUID;
"aggr_nr"           return TOKEN_AGGR_NR;
"event_scale"       return TOKEN_EVENT_SCALE;
"NaN"|{number}      return TOKEN_NUMBER;
{id}                return TOKEN_ID;
{literal}           return TOKEN_LITERAL;
[-+*/%|^&<>(),]     return yytext[0];
[ \t\r\n]+          ;
.                   { expr_parser_bad_character(yyextra); return TOKEN_EXPR_error; }
<<EOF>>             { advance(yyextra, 0); return TOKEN_YYEOF; }

%%

/* The lexer's memory is an arena, so that leaving it by longjmp() loses nothing. */
void *yyalloc(yy_size_t size, yyscan_t scanner)
{
    return arena_alloc(&yyget_extra(scanner)->lexer_memory, 1, size);
}

/* Only a scanner that reads a file or nests buffers ever grows one. */
void *yyrealloc(void *memory, yy_size_t size, yyscan_t scanner)
{
    return NULL;
}

void yyfree(void *memory, yyscan_t scanner)
{
}

void expr_parser_run(ExprParser *parser)
{
    yyscan_t scanner;

    if (yylex_init_extra(parser, &scanner) != 0) {
        parser->result = -ENOMEM;
        return;
    }
    if (setjmp(parser->lexer_failed) != 0) {
        parser->result = -ENOMEM;
        return;
    }
    yy_scan_string(parser->formula->text, scanner);
    expr_parse(scanner, parser);
}
