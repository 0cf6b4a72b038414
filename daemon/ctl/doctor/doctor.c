/* perfstatctl doctor: can this host's counters be used, and trusted? */
#include "daemon/ctl/doctor/doctor.h"

#include "core/base/text.h"
#include "daemon/ctl/command.h"

enum { GRADE_WIDTH = 9, CHECK_WIDTH = 14, MARGIN = GRADE_WIDTH + CHECK_WIDTH, LINE_WIDTH = 100 };

static const char *const grade_names[N_GRADES] = { "ok", "note", "warning", "failure", "skipped" };

/* Goes on from the margin, and breaks lines between words. */
static void print_wrapped(const char *label, const char *text)
{
    size_t column = MARGIN + strlen(label);

    fputs(label, stdout);
    for (const char *word = text; *word;) {
        size_t length = strcspn(word, " ");

        if (word > text && column + 1 + length > LINE_WIDTH) {
            printf("\n%*s", MARGIN, "");
            column = MARGIN;
        } else if (word > text) {
            putchar(' ');
            column++;
        }
        fwrite(word, 1, length, stdout);
        column += length;
        word += length + strspn(word + length, " ");
    }
    putchar('\n');
}

static int print_text(const Doctor *doctor, const char *check, Grade grade, const char *fix, const char *text)
{
    Error label = { "" };

    if (doctor->pmu && doctor->local.machine.host->core_pmus.n > 1)
        error_format(&label, "%s: ", doctor->pmu->name);
    printf("%-*s%-*s", GRADE_WIDTH, grade_names[grade], CHECK_WIDTH, check);
    print_wrapped(label.message, text);
    if (fix) {
        printf("%*s", MARGIN, "");
        print_wrapped("Fix: ", fix);
    }
    return fflush(stdout) == 0 ? 0 : negative_errno();
}

static int print_json(Doctor *doctor, const char *check, Grade grade, const char *fix, const char *text)
{
    json_line_text(&doctor->line, "check", check);
    json_line_text(&doctor->line, "verdict", grade_names[grade]);
    json_line_text(&doctor->line, "pmu", doctor->pmu ? doctor->pmu->name : NULL);
    json_line_text(&doctor->line, "detail", text);
    json_line_text(&doctor->line, "fix", fix);
    return json_line_print(&doctor->line);
}

void doctor_report(Doctor *doctor, const char *check, Grade grade, const char *fix, const char *format, ...)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    int r = !buffer_text(&text) ? -ENOMEM
            : doctor->json      ? print_json(doctor, check, grade, fix, text.data)
                                : print_text(doctor, check, grade, fix, text.data);
    doctor->result = doctor->result ?: r;
    doctor->n_findings[grade]++;
}

void doctor_figure(Doctor *doctor, const char *key, double number)
{
    if (doctor->json)
        json_line_number(&doctor->line, key, number);
}

static void doctor_done(Doctor *doctor)
{
    local_plan_done(&doctor->local);
}

int command_doctor(Invocation *invocation)
{
    CLEANUP(doctor_done) Doctor doctor = { .settings = invocation->settings, .json = invocation->json };

    int r = local_plan_make(&doctor.local, invocation, false);
    if (r < 0)
        return r;

    doctor_check_host(&doctor);
    doctor_check_pmus(&doctor);

    size_t failures = doctor.n_findings[GRADE_FAILURE], warnings = doctor.n_findings[GRADE_WARNING];
    if (!doctor.json)
        printf("\n%zu failure%s, %zu warning%s, %zu skipped\n", failures, text_plural(failures), warnings,
               text_plural(warnings), doctor.n_findings[GRADE_SKIPPED]);
    if (doctor.result < 0)
        return doctor.result;
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
