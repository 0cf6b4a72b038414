/* Keeps counters counting and totals whole from one process to the next. */
#pragma once

#include "core/session/session.h"
#include "daemon/collector/web.h"

typedef struct Store Store;

/* Takes all that systemd has passed: the state and the counters go to the session, and sockets to the web. */
int store_new(Store **out, Session *session, Web *web);
void store_free(Store *store);

/*
 * It does nothing if there is neither a service manager nor a runtime directory. A failure is logged, and
 * leaves the last state as it is. No total may then be shown to anyone, since a restart would make it fall.
 */
int store_save(Store *store);

/* If the session's counters have changed, saves the state and gives systemd the new ones. */
void store_sync(Store *store);

/* Saves what a crash would lose: every time for cgroups, watches and IBS, and now and then for counters that
 * are not stored. After a failure it tries again every time. */
void store_save_after_sample(Store *store);

/* For a start that has failed. systemd may then empty its store, so the state goes to a file. */
void store_leave_behind(const Store *store);

bool store_is_active(const Store *store);

/* Why the last save failed, as a note for the operator; empty if it did not. */
const char *store_fault(const Store *store);
uint64_t store_count_failures(const Store *store);
