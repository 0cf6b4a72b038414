#include "core/base/shortage.h"
#include "core/base/text.h"
#include "daemon/collector/cgroup_companion.h"
#include "daemon/collector/ibs_companion.h"
#include "daemon/collector/manager.h"
#include "daemon/collector/plausibility_companion.h"
#include "daemon/collector/watch.h"
#include "daemon/common/log.h"

static const CompanionKind *const kinds[] = { &cgroup_companion, &ibs_companion, &watches_companion,
                                              &plausibility_companion, NULL };

int companions_create(Manager *manager)
{
    Companion **end = &manager->companions;

    for (const CompanionKind *const *kind = kinds; *kind; kind++) {
        Companion *companion = *end = calloc(1, (*kind)->size);
        if (!companion)
            return -ENOMEM;
        companion->kind = *kind;
        companion->manager = manager;
        end = &companion->next;

        int r = (*kind)->init ? (*kind)->init(companion) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

void companions_free(Manager *manager)
{
    for (Companion *companion; (companion = manager->companions);) {
        manager->companions = companion->next;
        companion->kind->done(companion);
        free(companion);
    }
}

int companions_start(Manager *manager)
{
    int shortage = shortage_take();

    FOR_EACH_COMPANION(companion, manager) {
        companion->kind->start(companion);
        shortage = shortage_take() ?: shortage;
    }
    manager->companions_started = true;
    return shortage;
}

void companions_stop(Manager *manager)
{
    if (manager->companions_started)
        FOR_EACH_COMPANION(companion, manager)
            companion->kind->stop(companion);
    manager->companions_started = false;
}

void companions_zero(Manager *manager)
{
    FOR_EACH_COMPANION(companion, manager)
        if (companion->kind->zero)
            companion->kind->zero(companion);
}

Companion *companions_find(const Manager *manager, const CompanionKind *kind)
{
    FOR_EACH_COMPANION(companion, manager)
        if (companion->kind == kind)
            return companion;
    return NULL;
}

void companion_set_note(Companion *companion, const char *event, const char *note, bool lacking)
{
    companion->lacking = lacking;
    if (note && *note && !text_equal(note, companion->note.message))
        log_event(lacking ? LOG_WARNING : LOG_INFO, event, "%s", note);
    error_format(&companion->note, "%s", note ?: "");
}
