perfstatctl(1)

# NAME

perfstatctl - query and control perfstatd, or measure without it

# SYNOPSIS

*perfstatctl* _COMMAND_ [*--json*] [_FLAG_]...

# OPTIONS

*--json*
	Print one JSON object a line instead of tables.

*--version*
	Print the version.

*-h*, *--help*
	Print a summary of the commands and flags, as does the command *help*.

# COMMANDS THAT USE THE DAEMON

These find *perfstatd*(8) on the bus that its settings name; *--bus session*
finds one that was started with that flag. Anyone may use the first three. The
others need root or the group *perfstatd*. Where there is no bus, as in a
container, root reaches the daemon through a socket in its runtime directory.

*status*
	Show the daemon's state, its settings files, and what is missing and why.
	The state is *running*, *paused*, or *degraded* when there is something to
	fix.

*top* [*--cgroups*] [*--count* _N_]
	Show the values of the last interval (or 32nd of the window), with top-down bars for each CPU, until
	*q* is pressed or _N_ frames were shown. With *--json*, or when the output is not a
	terminal, _N_ is 1 by default. *--cgroups* shows a row for each cgroup
	instead, busiest first, with the CPUs that it kept busy, its delays if
	*waiting* is set, and as many metrics
	as fit the terminal. "(partly)" marks one that may also run on CPUs that are
	not measured.

*get* _METRIC_ [*--cpu* _N_] [*--thread* _TID_] [*-p*|*--pid* _PID_]
	Show one metric's value over the last window: for the host, for one CPU, for
	a watched process, or for one of its threads on one CPU or all. Without a
	value it fails and says why. *--thread* needs root or the group *perfstatd*.

*reload*
	Make the daemon read its settings again. If they are bad, this fails with the
	reason and the old ones stay.

*reset*
	Set the daemon's totals to zero.

*pause* [*--for* _TIME_] [*--* _COMMAND_...]
	Close the daemon's counters, so that another tool has them. With _COMMAND_,
	run it, and end the pause when it ends, when perfstatctl dies or after
	_TIME_. Without one, return at once and pause for _TIME_, by default 10
	minutes. Pauses may overlap; counting resumes when the last one ends.

*resume*
	End all pauses.

*watch* _PID_ [*-M* _METRICS_]
	Make the daemon count a process and each of its threads, new ones included,
	and export it as *perfstat_process_\** until it exits. Without *-M* it gets
	the daemon's metrics and events. Watching it again replaces the metrics.

*unwatch* _PID_
	Stop counting a process, and drop its series.

# COMMANDS THAT NEED NO DAEMON

These read the daemon's settings and take the same flags, such as *-M*, *-e*,
*-I* and *--config*; see *perfstatd.json*(5). Counting needs the same privileges
as it does for the daemon.

*why* [*--cgroup* _PATH_ | *-p*|*--pid* _PID_ | *--* _COMMAND_...]
	Say within ten seconds what holds the host, a cgroup, a process or _COMMAND_
	back: a CPU quota, the hypervisor, others that have the CPU, or a bottleneck
	in the top-down tree. It prints the verdict, the evidence, what it could not
	look at, and the next step.

*stat* [_FLAG_]... [[*--*] _COMMAND_...]
	Measure now, with the flags under *FLAGS OF STAT*. It counts _COMMAND_ from
	its exec, with its threads and children, and prints one total and the times to
	standard error. Without one it counts the host, and prints each interval until
	interrupted. Of the settings it takes only the catalog and the definitions,
	unless *--config* is given. With events and no metrics, only the events are
	measured. An unknown name is an error. Your own processes need no privileges
	where *kernel.perf_event_paranoid* is 2 or less; at 2, only user mode is counted.

*diff* _A_ _B_ [*--fail-above* _NAME_=_N_%]... [*--markdown*]
	Compare two files of *stat -r* _N_ *--json -o* _FILE_: for each event and
	metric the medians, the change, its interval, and whether it is significant.
	Runs that have failed are left out. With *--fail-above*, the exit status is 1 if
	_NAME_ has changed significantly and beyond _N_%, which is negative for a fall.
	Only the rows that have bounds are judged. The status is 2 if any run has failed,
	or if the check cannot be made: a row is missing, has no value in some run, rests
	on counters that count far too little, has too few runs, is beyond its bound but
	not significantly, or has an interval beyond twice the bound. So a bound of 0%
	passes only counts that never vary. _NAME_ may be spelt as it was for *-e*.

*diff --run* _COMMAND_ *--run* _COMMAND_ [*-r* _N_] [_FLAG_]...
	Run two shell commands in turns, by default 10 times after one warm-up, and
	compare those. Events that would multiplex are spread over further passes.

*list* [*metrics*|*groups*|*events*] [_PATTERN_] [*--all*] [*--host* _FILE_]
	Show what this host offers; metrics by default. _PATTERN_ is a part of a
	name or a shell pattern, in any letter case. Tracepoints are listed only with
	a pattern or *--all*, which also adds the catalog's events that this host
	cannot open.

*explain* _METRIC_ [*--host* _FILE_]
	Show a metric's folded formula, its events, and why it is or is not
	available. For a corrected metric, also the catalog's formula and the reason.

*plan* [*--host* _FILE_]
	Show the groups that would be opened, and the coverage to expect.

*capture* [*-o*|*--output* _FILE_]
	Save a description of this host, with nothing private in it. A command that is
	given it as *--host* _FILE_ answers for that host, anywhere and without
	privileges.

*doctor*
	Check permissions, PMUs, usable counters, the NMI watchdog, other users of
	the PMU, the hypervisor, the catalog, the descriptor limit, BPF and IBS. Then
	test the counters on a loop: that they count, their scaling error, and that
	*read*(2) and the mapped page agree. Each finding is _ok_, _note_, _warning_,
	_failure_ or _skipped_, and comes with its fix. The exit status is 1 only
	after a failure; a VM without a PMU has none. With *--json*, each line has
	_check_, _verdict_, _pmu_, _detail_ and _fix_.

*rules* [*--by* _LABEL_,...]... [*--range* _TIME_] [*--host* _FILE_]... [*--output* _DIR_]
	Print Prometheus recording rules, in YAML, that evaluate the configured
	metrics' formulas over the event counters. Each *--by* adds a grouping by
	those target labels, such as *cluster,rack*. _TIME_ is the range of the
	rates, a whole number with *s*, *m* or *h*; 5m by default. With several
	*--host*, the rules cover them all. *--output* writes
	one file for each formula into _DIR_ instead, so that the rules of different
	CPU models can be collected there. A metric that is unavailable or cannot be
	translated gets no rules, and a warning says why. *scopes* must include
	*system*. With *cgroups* in the settings, there are also rules for each
	cgroup, service and pod.

*eval* _EXPR_ [_ID_=_VALUE_]...
	Evaluate a formula with the values given. A literal such as *#smt_on* that is
	given no value has this host's. Put *--* before a formula that looks like a
	flag.

*eval --batch*
	Read a JSON object a line, with *expr* and optionally *values*, *literals*,
	*source_counts*, *has_event*, *cpuid* and *runtime*. Print *ids* and *value*
	for each. A line may have 8 MiB and 20,000 values. One that is at fault is
	answered with *error*, and the batch goes on.

*catalog import* _SOURCE_ _DIR_
	Copy perf's events and metrics into _DIR_, from a kernel tree, its
	_tools/perf/pmu-events/arch_, a tarball of either, or a linux-source .deb. A
	failure leaves an earlier catalog as it was.

# FLAGS OF STAT

They are those of *perf-stat*(1). One that is lacking is refused with advice.

*-a*, *--all-cpus*; *-C*, *--cpu* _LIST_
	Count all that runs on every CPU, or on these. *--cpus* instead limits where
	a command or process is counted.

*-p*, *--pid* _PIDS_; *-t*, *--tid* _TIDS_; *--per-thread*
	Count these processes or threads as one, until all have ended or while
	_COMMAND_ runs. The last adds each thread.

*-G*, *--cgroup* _PATHS_; *--for-each-cgroup* _PATHS_
	Count each of these cgroups. With as many as events, *-G* pairs them.

*-A*, *--no-aggr*; *--per-core*, *--per-die*, *--per-socket*, *--per-node*
	Break the counts down, as *--scopes* does.

*--event* _EVENTS_; *-d*, *--detailed*
	The first is *-e*. The second adds cache events, and more if it is repeated.

*-I*, *--interval-print* _TIME_; *--count*, *--interval-count* _N_; *--summary*
	Print each interval; only _N_ of them, though _COMMAND_ is waited for; and at the
	end the whole run. A bare _TIME_ is milliseconds, and is refused below 100.

*-D*, *--delay* _MS_; *--timeout* _MS_
	Start counting later. Stop after that long, send _COMMAND_ SIGTERM, and wait for
	it; one that ignores the signal runs on. If the signal ends it, the exit status is
	0. The run has failed all the same: *-r* treats it so, and *--json* ends it with a
	line whose *status* is not 0.

*-r*, *--repeat* _N_; *--warmup* _N_
	Run _COMMAND_ so often, after so many runs that are discarded, and print the
	median with its interval. Runs that fail are left out, unless all do. *--json*
	records every run, with its status.

*--pre* _COMMAND_; *--post* _COMMAND_
	Run these in a shell around each run. If one fails, that is the end.

*-x*, *--field-separator* _SEP_; *-j*, *--json-output*
	Print the CSV or JSON of perf 6.12, to standard error. In CSV, text that a
	spreadsheet would take for a formula gets an apostrophe first. In our own *--json*,
	each line has _time_, the seconds since the start, and _duration_, those that
	its value or count covers. Counters are read one after another, so for a rate,
	divide by the duration on the same line.

*-o*, *--output* _FILE_; *--append*; *--log-fd* _N_
	Print the results there.

*--no-scale*
	Leave counts as they were read, not scaled for the time without a counter.

# DECODING RECORDINGS

This needs no daemon, settings or privileges, and no AMD CPU.

*decode* _FILE_ [*--summary*]
	Print the AMD IBS op and fetch samples of a recording by *perf-record*(1), in
	file or pipe form, compressed or not; *-* is standard input. The CPU's
	identity and the PMUs' numbers come from the recording. With *--json*, each
	sample has *pmu*, *cpu*, *time* and *fields*. *--summary* shows the loads and
	their latency by data source and locality instead. A damaged file yields the
	samples before the damage, then an error with the offset and exit status 1.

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
*diff --fail-above* has 1 for a regression only, and 2 for every other failure.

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
