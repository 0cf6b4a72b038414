/* Tells within a tick or two when a CPU begins to work, and when it has been idle for a while. */
#pragma once

#include "core/base/error.h"
#include "core/host/cpu_set.h"
#include "core/kernel/bpf/activity.h"

typedef struct WorkAlarm WorkAlarm;

/* It takes BPF, and a kernel whose tick is a high-resolution timer. It follows no CPU yet. */
int work_alarm_new(WorkAlarm **out, Error *error);
void work_alarm_free(WorkAlarm *alarm);
DEFINE_CLEANUP(WorkAlarm *, work_alarm_free)

/* Readable from when a signal changes until work_alarm_silence() is called. */
int work_alarm_descriptor(const WorkAlarm *alarm);
void work_alarm_silence(WorkAlarm *alarm);

/* There are CPU_LIMIT of them, by CPU number. They last as long as the alarm. */
volatile CpuSignal *work_alarm_signals(const WorkAlarm *alarm);
