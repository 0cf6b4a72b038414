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
others need root or the group *perfstatd*.

*status*
	Show the daemon's state, its settings files, and what is missing and why.
	The state is *running*, *paused*, or *degraded* when there is something to
	fix.

*top* [*--count* _N_]
	Show the values live, with top-down bars for each CPU, until *q* is pressed
	or _N_ frames were shown. With *--json*, or when the output is not a
	terminal, _N_ is 1 by default.

*get* _METRIC_ [*--cpu* _N_] [*--thread* _TID_]
	Show one metric's value over the last window, for the host or for one CPU.
	Without a value it fails and says why. The daemon counts no single threads,
	so that is the answer for any _TID_.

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

# COMMANDS THAT NEED NO DAEMON

These read the daemon's settings and take the same flags, such as *-M*, *-e*,
*-I* and *--config*; see *perfstatd.json*(5). Counting needs the same privileges
as it does for the daemon.

*stat* [*--count* _N_] [*--summary*] [*--no-scale*]
	Measure now, and print each interval, _N_ times or until interrupted.
	*--summary* adds the values of the whole run. *--no-scale* leaves counts as
	they were read, not scaled for the time without a counter. With events and no
	*metrics* setting, only the events are measured. An unknown name is an error.

*list* [*metrics*|*groups*|*events*] [_PATTERN_] [*--all*]
	Show what this host offers; metrics by default. _PATTERN_ is a part of a
	name or a shell pattern, in any letter case. Tracepoints are listed only with
	a pattern or *--all*, which also adds the catalog's events that this host
	cannot open.

*explain* _METRIC_
	Show a metric's folded formula, its events, and why it is or is not
	available.

*plan*
	Show the groups that would be opened, and the coverage to expect.

*rules* [*--by* _LABEL_,...]... [*--range* _TIME_] [*--output* _DIR_]
	Print Prometheus recording rules, in YAML, that evaluate the configured
	metrics' formulas over the event counters. Each *--by* adds a grouping by
	those target labels, such as *cluster,rack*. _TIME_ is the range of the
	rates, a whole number with *s*, *m* or *h*; 5m by default. *--output* writes
	one file for each formula into _DIR_ instead, so that the rules of different
	CPU models can be collected there. A metric that is unavailable or cannot be
	translated gets no rules, and a warning says why. *scopes* must include
	*system*.

*eval* _EXPR_ [_ID_=_VALUE_]...
	Evaluate a formula with the values given. A literal such as *#smt_on* that is
	given no value has this host's. Put *--* before a formula that looks like a
	flag.

*eval --batch*
	Read a JSON object a line, with *expr* and optionally *values*, *literals*,
	*source_counts*, *has_event*, *cpuid* and *runtime*. Print *ids* and *value*
	for each.

*catalog import* _SOURCE_ _DIR_
	Copy perf's events and metrics into _DIR_, from a kernel tree, its
	_tools/perf/pmu-events/arch_, a tarball of either, or a linux-source .deb. A
	failure leaves an earlier catalog as it was.

# ENVIRONMENT

*PERF_CPUID*
	Overrides the CPU's identity, as it does for perf.

*MAINPID*
	If *reload* finds no daemon on a bus, it sends this process SIGHUP and checks
	the settings itself. systemd sets it for *systemctl reload*.

# EXIT STATUS

0 on success, 1 on failure, and 2 for bad usage or bad settings. *pause* with a
command exits with that command's status: 128 plus the number of a signal that
ended it, 127 if it was not found, and 126 if it could not be run.

# EXAMPLES

Lend the counters to perf:

	perfstatctl pause -- perf record -a sleep 10

Watch two levels of top-down for ten seconds:

	perfstatctl stat -M TopdownL1,TopdownL2 -I 1s --count 10 --summary

Write recording rules for each cluster, and for each rack in it:

	perfstatctl rules --by cluster --by cluster,rack > perfstat.yml

# SEE ALSO

*perfstatd*(8), *perfstatd.json*(5), *perf-stat*(1), *busctl*(1)
