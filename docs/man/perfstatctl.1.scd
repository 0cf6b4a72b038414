perfstatctl(1)

# NAME

perfstatctl - query and control perfstatd, or measure without it

# SYNOPSIS

*perfstatctl* _COMMAND_ [_FLAG_]... [_ARGUMENT_]...

# OPTIONS

Every command takes these flags, before or after its name. Its own flags go after
its name. A flag that a command does not take is an error.

*--json*
	Print one JSON object a line instead of tables.

*--config* _FILE_
	Read the settings from _FILE_; see *perfstatd.json*(5).

*--bus* _BUS_
	Look for the daemon on this bus, and not on the one that the settings name.

*--log-level* _LEVEL_
	One of _err_, _warning_, _notice_, _info_ and _debug_.

*-h*, *--help*
	Print the command's usage and flags, or the list of commands if none is given.
	*perfstatctl help* [_COMMAND_] does the same.

*--version*
	Print the version.

# COMMANDS THAT USE THE DAEMON

These find *perfstatd*(8) on the bus that its settings name. Where there is no bus,
as in a container, root reaches the daemon through a socket in its runtime
directory. Anyone may use *status*, *top* and *get*. The others need root or the
group *perfstatd*.

## status

Show the daemon's state, its settings files, and what is missing and why. The state
is *running*, *paused*, or *degraded* when there is something to fix.

## top

Show the daemon's verdict and latest values, with top-down bars for each CPU, until
*q* is pressed. They cover the last interval, or a 32nd of the window if that is longer.

*--cgroups*
	Show a row for each cgroup instead, busiest first. It has the number of CPUs
	that the cgroup kept busy, and as many further columns as fit the terminal. Unless
	*waiting* is off, the first of these are the verdict, the mean number of
	threads that were waiting or throttled, and whom they waited for. The daemon's
	other measurements follow, as rates per second, and then its metrics.
	"(partly)" marks a cgroup that may also run on CPUs that are not measured.

*--count* _N_
	Stop after _N_ updates. With *--json*, or when the output is not a terminal, the
	default is 1.

With *--json*, the lines are those of the D-Bus methods *GetMetrics* and then
*GetColumns*, or with *--cgroups* those of *ListCgroups*.

## get

*get* _METRIC_ [_FLAG_]...

Show one metric's value over the last window, by default for the host. If there is
no value, it fails and says why.

*-C*, *--cpu* _N_
	The value for one CPU.

*--thread* _TID_
	The value for one thread of a watched process: on all CPUs, or on that of
	*--cpu*. This needs root or the group *perfstatd*.

*-p*, *--pid* _PID_
	The value for a watched process.

## reload

Make the daemon read its settings again. If they are bad, this fails with the reason
and the old ones stay. It takes the flags of the settings, for the check that is
described under *MAINPID* below.

## reset

Set the daemon's totals to zero.

## pause

*pause* [*--for* _TIME_] [*--* _COMMAND_...]

Close the daemon's counters, so that another tool has them. With _COMMAND_, run it,
and end the pause when it ends or when perfstatctl dies. Without one, return at
once. Pauses may overlap; counting resumes when the last one ends.

*--for* _TIME_
	End the pause after _TIME_ at the latest. Without _COMMAND_, the default is 10
	minutes.

## resume

End all pauses.

## watch

*watch* _PID_ [*-M* _NAMES_]

Make the daemon count a process and each of its threads, new ones included, and
export it as *perfstat_process_\** until it exits.

*-M*, *--metrics* _NAMES_
	Count these, instead of the daemon's metrics and events. To replace them, watch
	the process again.

## unwatch

*unwatch* _PID_

Stop counting a process, and drop its series.

# COMMANDS THAT NEED NO DAEMON

These read the daemon's settings and take the same flags, such as *-M*, *-e* and
*-I*; see *perfstatd.json*(5). Counting needs the same privileges as it does for the
daemon.

## why

*why* [*--for* _DURATION_] [*--cgroup* _PATH_ | *-p* _PID_ | *--* _COMMAND_...]

Say within ten seconds what holds the host, a cgroup, a process or _COMMAND_ back: a
CPU quota, the hypervisor, others that have the CPU, interrupts, a disk, memory, a
lock, a peer, or its own work. It prints the verdict, the evidence, what it could not
look at, and the next step. For the host it also names the cgroups that are held up
most, and the busiest processes.

*--for* _DURATION_
	Measure for that long, from 100ms to 24h, unless the subject ends sooner.

*-G*, *--cgroup* _PATH_
	Look at this cgroup and those below it.

*-p*, *--pid* _PID_
	Look at this process and its descendants.

## stat

*stat* [_FLAG_]... [[*--*] _COMMAND_...]

Measure now. It counts _COMMAND_ from its exec, with its threads and children, and
prints one total and the times to standard error. Without _COMMAND_ it counts the
host, and prints each interval until it is interrupted.

From the settings files it takes only the catalog and the definitions of metrics,
unless *--config* is given. If you name events and no metrics, only the events are
measured. An unknown name is an error. Your own processes need no privileges where
*kernel.perf_event_paranoid* is 2 or less; at 2, only user mode is counted.

In the output of *--json*, each line has _time_, the seconds since the start, and
_duration_, the seconds that its value or count covers. Counters are read one after
another, so to get a rate, divide a count by the duration on the same line.

The flags are those of *perf-stat*(1). For a flag of perf that is missing here, the
error says what to use instead.

*-a*, *--all-cpus*
	Count all that runs on every CPU.

*-C*, *--cpu* _LIST_
	Count all that runs on these CPUs. To count a command or a process only while
	it is on certain CPUs, use *--cpus* instead.

*-p*, *--pid* _PIDS_; *-t*, *--tid* _TIDS_
	Count these processes, or threads, as one. Counting stops when all have ended,
	or when _COMMAND_ ends.

*-G*, *--cgroup* _PATHS_
	Count each of these cgroups. If there are as many cgroups as events, the first
	event is counted for the first cgroup, and so on.

*--for-each-cgroup* _PATHS_
	Count all the events for each of these cgroups.

*--event* _EVENTS_
	The same as *-e*.

*-d*, *--detailed*
	Add cache events. *-dd* and *-ddd* add more.

*--per-thread*
	Also show each thread.

*-A*, *--no-aggr*; *--per-core*, *--per-die*, *--per-socket*, *--per-node*
	Show each CPU, core, die, socket or NUMA node, as *--scopes* does.

*-I*, *--interval-print* _TIME_
	Print each interval. A bare number is milliseconds, and is refused below 100.

*--count*, *--interval-count* _N_
	Print only _N_ intervals. _COMMAND_ is still waited for.

*--summary*
	After the intervals, print the whole run.

*-D*, *--delay* _MS_
	Start counting after that long.

*--timeout* _MS_
	Stop counting after that long, send _COMMAND_ SIGTERM, and wait for it. A
	command that ignores the signal runs on. If the signal ends it, the exit status
	is 0, but the run counts as failed: *-r* leaves it out, and with *--json* its
	last line has a *status* other than 0.

*-r*, *--repeat* _N_
	Run _COMMAND_ _N_ times, and print each median with its confidence interval.
	Runs that fail are left out, unless all do. *--json* records every run, with its
	status.

*--warmup* _N_
	First run _COMMAND_ _N_ times, and discard those runs.

*--pre* _COMMAND_; *--post* _COMMAND_
	Run these in a shell before and after each run. If one fails, *stat* stops.

*-x*, *--field-separator* _SEP_
	Print the CSV of perf 6.12, to standard error. Text that a spreadsheet would
	take for a formula gets an apostrophe before it.

*-j*, *--json-output*
	Print the JSON of perf 6.12, to standard error.

*-o*, *--output* _FILE_; *--append*
	Print the results to _FILE_, replacing it or adding to its end.

*--log-fd* _N_
	Print the results to this file descriptor.

*--no-scale*
	Leave counts as they were read, not scaled for the time without a counter.

## diff

*diff* [_FLAG_]... _A_ _B_++
*diff* [_FLAG_]... *--run* _COMMAND_ *--run* _COMMAND_

Compare two files that *stat -r* _N_ *--json -o* _FILE_ has written, or two commands.
For each event and metric it shows the medians, the change, its confidence interval,
and whether it is significant. Runs that have failed are left out.

*--fail-above* _NAME_=_N_%
	Exit with 1 if _NAME_ has changed significantly and by more than _N_%. To catch
	a fall, make _N_ negative. _NAME_ may be spelt as it was for *-e*. The flag may
	be repeated, and only the rows that it names are judged.

	The exit status is 2 if any run has failed, or if a row cannot be judged. That
	is so when the row is missing, has no value in some run, rests on counters that
	count far too little, has too few runs, is beyond its bound but not
	significantly, or has an interval that reaches beyond twice the bound. A bound
	of 0% therefore passes only counts that never vary.

*--markdown*
	Print the table as Markdown.

*--run* _COMMAND_
	Given twice: run these shell commands in turns, and compare them. Events that
	would have to share counters are counted in separate runs.

*-r*, *--repeat* _N_; *--warmup* _N_
	Run each command _N_ times, by default 10, after _N_ runs that are discarded, by
	default 1.

*--pre*, *--post*, *-a*, *--all-cpus*, *--event*, *-d*, *--detailed*
	With *--run*, these mean what they do for *stat*.

## list

*list* [*metrics*|*groups*|*events*] [_PATTERN_] [_FLAG_]...

Show what this host offers; metrics by default. _PATTERN_ is a part of a name or a
shell pattern, in any letter case. Tracepoints are listed only with a pattern or
*--all*.

*--all*
	Also list tracepoints, and the catalog's events that this host cannot open.

*--host* _FILE_
	Answer for the host that *capture* has saved.

## explain

*explain* _METRIC_ [*--host* _FILE_]

Show a metric's formula with this host's constants filled in, its events, and why it
is or is not available. For a metric that perfstatd corrects, it also shows the
catalog's formula and the reason.

*--host* _FILE_
	Answer for the host that *capture* has saved.

## plan

Show the groups that would be opened, and the coverage to expect.

*--host* _FILE_
	Answer for the host that *capture* has saved.

## capture

Save a description of this host, with nothing private in it. A command that is given
it as *--host* _FILE_ answers for that host, anywhere and without privileges.

*-o*, *--output* _FILE_
	Write to _FILE_, instead of standard output.

## doctor

Check permissions, PMUs, usable counters, the NMI watchdog, other users of the PMU,
the hypervisor, the catalog, the descriptor limit, BPF and IBS. Then test the
counters on a loop: that they count, their scaling error, and that *read*(2) and the
mapped page agree.

Each finding is _ok_, _note_, _warning_, _failure_ or _skipped_, and comes with its
fix. The exit status is 1 only after a _failure_; to be a VM without a PMU is not
one. With *--json*, each line has _check_, _verdict_, _pmu_, _detail_ and _fix_.

## rules

Print Prometheus recording rules, in YAML, that evaluate the configured metrics'
formulas over the event counters. The setting *scopes* must include *system*. With
*cgroups* in the settings, there are also rules for each cgroup, service and pod. A
metric that is unavailable or cannot be translated gets no rules, and a warning says
why.

*--by* _LABEL_,...
	Also group by these target labels, such as *cluster,rack*. It may be repeated.

*--range* _TIME_
	The range of the rates: a whole number with *s*, *m* or *h*. The default is 5m.

*--host* _FILE_
	Cover the host that *capture* has saved. It may be repeated.

*-o*, *--output* _DIR_
	Write one file for each formula into _DIR_, so that the rules of different CPU
	models can be collected there.

## catalog

*catalog import* _SOURCE_ _DIR_

Copy perf's events and metrics into _DIR_. _SOURCE_ is a kernel tree, its
_tools/perf/pmu-events/arch_, a tarball of either, or a linux-source .deb. A failure
leaves an earlier catalog as it was.

## eval

*eval* _EXPR_ [_ID_=_VALUE_]...++
*eval --batch*

Evaluate a formula with the values given. A literal such as *#smt_on* has this host's
value unless you give it one. Put *--* before a formula that looks like a flag.

*--batch*
	Read one JSON object a line, with *expr* and optionally *values*, *literals*,
	*source_counts*, *has_event*, *cpuid* and *runtime*. Print *ids* and *value* for
	each. A line may have 8 MiB and 20,000 values. A bad line is answered with
	*error*, and the batch goes on.

# DECODING RECORDINGS

This needs no daemon, settings or privileges, and no AMD CPU.

## decode

*decode* _FILE_ [*--summary*]

Print the AMD IBS op and fetch samples of a recording by *perf-record*(1), in file or
pipe form, compressed or not. _FILE_ may be *-* for standard input. The CPU's identity
and the PMUs' numbers come from the recording. With *--json*, each sample has *pmu*,
*cpu*, *time* and *fields*. From a damaged file it prints the samples before the
damage, and then fails with the offset and exit status 1.

*--summary*
	Show the loads and their latency by data source and locality, and not each
	sample.

# ENVIRONMENT

*PERF_CPUID*
	Overrides the CPU's identity, as it does for perf.

*MAINPID*
	If *reload* finds no daemon on a bus, it sends this process SIGHUP and runs
	*perfstatd --check*, so that bad settings or a bad certificate still fail.
	systemd sets it for *systemctl reload*.

# EXIT STATUS

0 on success, 1 on failure, and 2 for bad usage or bad settings. *pause*, *why* and *stat*
with a command exit with that command's status: 128 plus the number of a signal
that ended it, 127 if it was not found, and 126 if it could not be run.
*diff --fail-above* exits with 1 only for a regression, and with 2 for every other failure.

# EXAMPLES

Lend the counters to perf:

	perfstatctl pause -- perf record -a sleep 10

Watch two levels of top-down for ten seconds:

	perfstatctl stat -M TopdownL1,TopdownL2 -I 1s --count 10 --summary

Measure a build:

	perfstatctl stat -M ipc -- make -j8

Write recording rules for each cluster, and for each rack in it:

	perfstatctl rules --by cluster --by cluster,rack > perfstatd.rules.yml

See where loads are served from, and how long they wait:

	perf record -a -R -e ibs_op// -o - sleep 10 | perfstatctl decode --summary -

# SEE ALSO

*perfstatd*(8), *perfstatd.json*(5), *perf-stat*(1), *busctl*(1)
