perfstatd.json(5)

# NAME

perfstatd.json - settings of perfstatd and perfstatctl

# SYNOPSIS

_/etc/perfstatd/perfstatd.json_++
_/etc/perfstatd/conf.d/\*.json_++
_/etc/perfstatd/library.d/\*.json_

# DESCRIPTION

Each file holds one JSON object. Comments (*//* and */\* \*/*) and trailing commas
are allowed. The encoding is UTF-8, or UTF-16 with a byte-order mark. With no
file, the defaults apply.

Bad syntax, an unknown or repeated key and a bad value are errors, reported with file and
line. A metric or event that the host does not know or cannot measure is only
unavailable, so one file can serve a mixed fleet.

*perfstatd --check* checks the settings, *perfstatd --print-config* shows the
merged result, and *systemctl reload perfstatd* applies them.

# MERGING

_perfstatd.json_ is read first, then the files in _conf.d_ whose names end in
_.json_, in the order of their names, then those in _library.d_, and then the
flags.

- *metrics*, *events*, *define* and *library* add up across files. The *metrics* of
  _perfstatd.json_ replace the default, and those in _conf.d_ are added.
- *tls* and *auth* merge member by member. *null* turns off a member, or the
  whole of either.
- *cgroups* merges member by member too. Its *metrics* and *events* add up, and its
  other members are replaced. *null* undoes all of it.
- *ibs* merges member by member. *null* restores the default of a member, or of all.
- For any other key, the last file that sets it wins.
- A flag replaces its key, whatever the files say. If the flag of a list is
  repeated, the list has all its values.
- A file that is one of perf's metric objects, or a list of them, counts as
  *define*. In _library.d_, which may hold only metrics, it counts as *library*.
- *null* stands for the default of *cpus*, *counter_budget* and *catalog*, and so
  undoes an earlier file.

*--config* _FILE_
	Read _FILE_, which must exist, and the _conf.d_ beside it, instead of those
	in _/etc/perfstatd_.

# VALUES

A _TIME_ is one or more numbers with the units *h*, *m* or *min*, *s* or *sec*,
*ms*, *us* or *ns*, such as "500ms" or "1m30s". A bare number is seconds.
Hours, minutes and seconds may be spelt out.

A list may be written as one string, with commas between the items. Flags take
that form, and their value follows a blank or *=*.

# KEYS

*listen*, *--listen*, *--web.listen-address* _ADDRESSES_
	Where HTTP is served. Default: ["127.0.0.1:10370"]. An address is numeric or
	*localhost*, with IPv6 in brackets, as in "[::1]:10370". ":10370" is every
	address, and an empty list is none. Sockets passed by systemd replace this.

*interval*, *-I*, *--interval* _TIME_
	The time between samples, from 10ms to 24h. Default: "5s". The first sample
	comes within a second of the start.

*window*, *--window* _TIME_
	The time that a gauge covers, from one interval to 24h. Default: "1m", or
	one interval if that is longer. Scrapes up to this far apart miss nothing.

*metrics*, *-M*, *--metrics* _NAMES_
	Metrics and metric groups, in any letter case, as *perfstatctl list* shows
	them. Default: ["Essentials"], which is built in and needs no catalog.

*events*, *-e*, *--events* _EVENTS_
	Further events in perf's syntax, such as "cycles:u", "sched:sched_switch",
	"cpu/event=0xa8,umask=1/" or the group "{cycles,instructions}". Default: [].

*define*
	Metrics of your own, which are always measured; see *DEFINING METRICS*.
	Default: []. It has no flag.

*library*
	Metrics like those of *define*, which are measured only when *metrics* names
	them or their group. Default: []. It has no flag.

*auto_reload*, *--auto-reload*[=*false*]
	Whether to reload within seconds when a file of settings changes. Default:
	false.

	Two kinds of change are applied only by a reload that you ask for: one that
	would weaken TLS, authentication, *listen* or *bus*, and _perfstatd.json_
	becoming empty. Removing this key does not turn it off until such a reload;
	setting it to *false* does so at once.

	If _perfstatd.json_ was empty at the start or at a reload, it is read again as
	soon as it has content, whatever this key says.

*scopes*, *--scopes* _SCOPES_
	What */metrics* serves: at least one of *system*, *socket*, *node*, *die*,
	*core* and *cpu*. Default: ["system", "socket"]. D-Bus always has them all.

*cpus*, *-C*, *--cpus* _LIST_
	The CPUs to measure, such as "0-3,8", or "all". Default: null, which is all
	online CPUs except those of *isolcpus* and *nohz_full*. The others are never disturbed:
	nothing is opened or read on them, and the daemon takes them out of its own
	affinity, unless that would leave it no CPU.

*counter_budget*, *--counter-budget* _N_
	The most general-purpose counters to use at once, from 1 to 64, so that other
	tools have the rest. Default: null, which is no limit.

*catalog*, *--catalog* _DIR_
	A directory laid out like the kernel's _tools/perf/pmu-events/arch_. Default:
	null, which is _PREFIX/share/perfstatd/catalog_ or else
	_/usr/share/perfstatd/catalog_. The service cannot see home directories or
	_/tmp_.

*thresholds*, *--thresholds*[=*false*]
	Whether to count also the events that only a *MetricThreshold* needs, at a
	cost in coverage. Default: false; a threshold is then checked only if its
	events are counted anyway.

*waiting*
	Whether to account for where the time of the host and of every cgroup goes, and
	give verdicts on that. The host and the selected cgroups get series. Default:
	true. If it is set to true, a lack of BPF makes the state _degraded_. It has no
	flag.

*drilldown*
	Whether to follow the bottleneck down the top-down tree, and export the path.
	Default: false. It has no flag.

*cgroups*
	An object that selects the services and containers to count for; see
	*CGROUPS*. Default: null, which is none. It has no flag.

*ibs*
	An object that turns on AMD's Instruction-Based Sampling on the measured CPUs.
	It has no flag. *op* samples ops, for the source and latency of loads, and
	*fetch* samples instruction fetches; both are false by default. *period* is the
	number of ops, or of fetches, between samples on a CPU: from 65536 to
	4294967296, rounded down to a multiple of 16, and by default 16777216. On a
	host without IBS the daemon says so and carries on.

*reader*, *--reader* _READER_
	How counters are read: "auto", "bpf" or "syscall". Default: "auto".
	"syscall" interrupts a CPU once for each of its groups, and "bpf" once for all
	of them. "auto" uses BPF on each CPU that has two groups or more.

	If the kernel refuses BPF, counting goes on with *read*(2); with "bpf", the
	state is then _degraded_. Intel's top-down group is always read with *read*(2).

	With "syscall", cgroups are counted by the kernel's cgroup events. Otherwise
	BPF is tried first.

*bus*, *--bus* _BUS_
	The bus that the daemon joins and *perfstatctl*(1) asks: "system", "session"
	or "none". Default: "system". The daemon also runs while that bus is missing.

*--log-level* _LEVEL_
	"err", "warning", "notice", "info" or "debug". The last shows what was probed,
	opened and refused. It has no key. Default: *$SYSTEMD_LOG_LEVEL*, or "info".

*tls*
	An object that turns on TLS, 1.2 and later, on every listener. Default: null.
	It has no flag. *certificate* and *key* are the paths of a PEM certificate
	chain and its unencrypted key. With *client_ca*, the path of one or more PEM
	certificates, the handshake fails unless the client has a certificate that
	one of them issued.

*auth*
	An object that makes */* and */metrics* ask for a secret. Default: null. It
	has no flag. *token_file* is the path of a bearer token. *user* and
	*password_file*, a name and a path, are for basic authentication. With both
	kinds, either is enough. Without *tls*, secrets cross the network in the
	clear. *password_file* may hold a bcrypt hash of the password.

*web_config_file*, *--web.config.file* _FILE_
	TLS, users and headers, in the YAML of Prometheus's exporters, in place of
	*tls* and *auth*. Default: null. A key that cannot be honoured is an error.

# CGROUPS

The members of *cgroups* are below. A cgroup's counts include its descendants'.

*match*
	Required. Globs over paths below the cgroup2 mount, such as
	"/system.slice/\*.service". Each begins with */*. To give several, write a JSON
	list: a string is not split at commas, and one that contains ",/" is an error.
	A \* stays within a component, \*\* spans any number of them, and a backslash
	stands for itself. An empty list turns cgroups off.

*exclude*
	Globs for cgroups that are not exported although they match. Default: [].

*metrics*, *events*
	What is counted for each cgroup, written like the keys of the same names. If
	both are empty, as by default, the host's are used.

*mount*
	Where the cgroup2 tree is mounted. Default: null, which is the cgroup2 mount
	that shows the largest part of the tree.

*limit*
	The most cgroups to export, from 1 to 65536. Default: 1000. At the limit, those
	already exported stay, and the others are reported as left out.

*linger*
	How long a removed cgroup stays exported, so that its final counts are scraped,
	from 10ms to 24h. Meanwhile it counts towards *limit*. Default: four windows,
	and at least "30s".

# CERTIFICATES AND SECRETS

A relative path in *tls* or *auth* is looked up in *$CREDENTIALS_DIRECTORY* if
that is set, as it is by systemd's *LoadCredential=*. A secret is one line of up to
10 KiB. A byte-order mark before it and a newline after it are ignored, and so
are blanks around a token.

An empty or unreadable secret, and a bad certificate or key, are errors in the
settings. *perfstatd --check* reports them. It also refuses a certificate that has
expired or is not valid yet, and a *client_ca* in which no authority is valid.

When one of these files changes, the daemon reads it within seconds. If the new
contents are bad, it keeps using the old. systemd copies credentials only when the
service starts, so a change to one of those needs a restart.

# DEFINING METRICS

*define* is a list of objects like those in perf's own files, whose values are
strings. Such a metric replaces a built-in or catalog one of the same name, but the
formulas of other built-in and catalog metrics still use the original. Defining a name twice is an error, unless *Unit* or
*CpuId* differs or the second only repeats the first. Events in the list are skipped.

*MetricName*
	Required. In lower case, it is the end of the series' name.

*MetricExpr*
	Required. A formula in perf's language, over events and other metrics. An
	event's name may have hyphens, so put blanks around a minus.

*ScaleUnit*
	A factor and a unit, such as "100%" or "1e-6MB/s", applied on output.

*MetricThreshold*
	A formula over unscaled metrics. Values for which it is not 0 are marked.

*MetricGroup*
	The names of its groups, separated by *;*.

*MetricConstraint*
	When its events must not be one group: NO_GROUP_EVENTS, NO_GROUP_EVENTS_NMI,
	NO_GROUP_EVENTS_SMT or NO_THRESHOLD_AND_NMI.

*Unit*
	cpu_core or cpu_atom, for one core type of a hybrid CPU.

*CpuId*
	A pattern as in the catalog's mapfile, such as "GenuineIntel-6-8F". The metric
	is defined only on hosts that match. To give it to all the metrics of a file,
	put it at the top of that, or name the file _NAME_@_CPUID_.json.

*AggregationMode*
	PerChip or PerCore: one metric for each value of *?* in the formula.

*ArchStdEvent*
	The catalog's metric that supplies the name, formula, unit, threshold, groups
	and description where they are left out.

*BriefDescription*, *PublicDescription*
	What it means.

Other keys that occur in perf's metrics, such as *MetricgroupNoGroup* and
*DefaultMetricgroupName*, are accepted.

# EXAMPLE

```
{
    "listen": ":10370",
    "metrics": ["Essentials", "TopdownL2"],
    "events": ["sched:sched_switch"],
    "scopes": ["system", "socket", "cpu"],
    "define": [{
        "MetricName": "major_fault_share",
        "MetricExpr": "major\\\\-faults / page\\\\-faults",
        "ScaleUnit": "100%",
    }],
}
```

# SEE ALSO

*perfstatd*(8), *perfstatctl*(1), *perf-list*(1)
