perfstatd(8)

# NAME

perfstatd - serve CPU performance counter metrics to Prometheus and over D-Bus

# SYNOPSIS

*perfstatd* [_FLAG_]...

# DESCRIPTION

perfstatd keeps groups of counters open on every CPU, reads and scales them at
each interval, and evaluates the metric formulas of *perf stat -M* over a sliding
window. It serves them over HTTP, by default on 127.0.0.1:10370, and is
*org.perfstatd.Daemon1* on the system bus. Serving a request never reads a
counter.

A metric or event that the host cannot measure does not stop the daemon: it is
reported as unavailable, with the reason. *perfstatctl status* lists these.

The daemon is two processes. The collector counts, and starts *perfstatd-web*,
which serves HTTP without privileges. If that dies it is started again, and the
port stays open meanwhile. Signals go to the collector.

The daemon stays in the foreground. It logs to the journal under systemd, and to
standard error otherwise.

# OPTIONS

Settings come from _/etc/perfstatd/perfstatd.json_, then from _conf.d_ beside it,
then from flags. *perfstatd.json*(5) describes *--config* and the flag of each
setting. These flags make perfstatd do one thing and exit:

*--check*
	Check the settings with their certificates and secrets, and say what is
	unavailable on this host.

*--strict*
	With *--check*, also fail if anything is unavailable.

*--host* _FILE_
	With *--check*, check for the host that *perfstatctl capture* has saved.
	Certificates and secrets are then not read.

*--print-config*
	Print the merged settings as JSON.

*--save-tracepoints*
	Write the names and ids of the kernel's tracepoints to
	_/run/perfstatd/tracepoints_, for a daemon that cannot read tracefs. This
	needs root. The service does it before each start and reload.

*--version*
	Print the version.

*-h*, *--help*
	Print a summary of the flags.

# HTTP

*/metrics*
	Prometheus text 0.0.4, or OpenMetrics 1.0.0 if *Accept* prefers it. If you
	have named a metric *events* or *observed_seconds*, the answer is always
	Prometheus text: in OpenMetrics, its name would clash with a counter's.

*/*
	A status page: health, what holds the host back, the top-down tree, cgroups
	and values. It loads _/page.css_ and _/page.js_, and nothing else.

*/healthz*
	200, or 503 when sampling is late. It needs no token or password.

The first two are compressed with gzip if *Accept-Encoding* allows it. Methods
other than GET and HEAD get 405, and other paths 404. *perfstatd.json*(5) describes
*tls* and *auth*; a request without the right secret gets 401.

The limits are fixed:

- 512 connections, and 512 unfinished TLS handshakes; fewer if the limit on open
  files is low. To make room for another, the daemon finds the state that most
  connections are in, such as waiting for a request, and closes the oldest of those.
- 8 answers, of 64 MB in all, kept for clients that are slow to read them.
- 16 KiB for the headers of a request.
- 10 seconds for a handshake, and 10 for the first complete request.
- 10 seconds for the collector to write an answer; after that the status is 503.
- 30 seconds for a client to read an answer.
- 120 seconds from an answer to the next complete request.

When it has no descriptors left, the daemon logs that once and tries to accept
again each second. *perfstatd_errors_total* counts failures by *cause*, of which
*accept*, *tls*, *auth* and *timeout* are those of HTTP.

# THE SERVICE

*systemctl start perfstatd* returns once there is a sample to serve. systemd
restarts a daemon that dies or takes no sample for a minute, unless its settings
are bad.

*systemctl reload perfstatd* applies new settings, and keeps the totals and every
unchanged group. With bad settings it fails, and the old ones stay.

*systemctl restart perfstatd*, an upgrade and a crash keep the totals and leave
the counters counting, in systemd's descriptor store. *stop* followed by *start*
begins from zero. A restart that fails because of bad settings leaves the totals
in _/run/perfstatd_ for the next start.

The store has room for 2046 counters. With more, a restart keeps the totals but
reopens the counters. To make room, raise both *FileDescriptorStoreMax=* and
*Environment=FDSTORE=* in a drop-in, up to 14000.

_perfstatd.socket_ is not enabled by default. With it, systemd holds the port, a
scrape during a restart waits instead of failing, and the *listen* setting is
ignored. To change to it:

```
systemctl stop perfstatd.service
systemctl enable --now perfstatd.socket
systemctl start perfstatd.service
```

# PRIVILEGES

The service runs as the user *perfstatd* with CAP_PERFMON and CAP_BPF, in a
sandbox in which the file system is read-only and home directories and _/tmp_
are hidden. CAP_BPF is for reading a CPU's counters with one interrupt, and for
crediting counts to cgroups; the daemon gives it up as it starts if *reader* is
*syscall*.

CAP_PERFMON is not enough on Debian's and Ubuntu's kernels at their default
*kernel.perf_event_paranoid*, which is above 2. The drop-in _cap-sys-admin.conf_
adds CAP_SYS_ADMIN. The .deb installs it. Otherwise, copy it from
_share/doc/perfstatd/examples_ into _/etc/systemd/system/perfstatd.service.d_.
As it starts, the daemon tests which capabilities the running kernel requires,
and gives up all the others for good. To
turn the .deb's drop-in off:

```
mkdir -p /etc/systemd/system/perfstatd.service.d
ln -s /dev/null /etc/systemd/system/perfstatd.service.d/cap-sys-admin.conf
systemctl daemon-reload && systemctl restart perfstatd
```

The web process has no capabilities, and a seccomp filter keeps it from opening
files and from signalling or tracing other processes. Started by root, it
becomes the user nobody.

Anyone may read over D-Bus. Control is for root, the daemon's own user and the
group *perfstatd*.

# INSTALLATION

The packages do all of this. After *cmake --install* with the prefix _/usr_, only
the last three commands are needed. With another prefix nothing is written outside
it, so link the files to where systemd and the bus look for them:

```
prefix=/usr/local
mkdir -p /etc/sysusers.d /etc/dbus-1/system.d
ln -s $prefix/lib/sysusers.d/perfstatd.conf /etc/sysusers.d/
ln -s $prefix/share/dbus-1/system.d/org.perfstatd.Daemon1.conf /etc/dbus-1/system.d/
systemctl link $prefix/lib/systemd/system/perfstatd.service
systemd-sysusers
systemctl reload dbus
systemctl enable --now perfstatd
```

The prefix cannot be in a directory that the sandbox hides. The settings are in
_/etc/perfstatd_ whatever the prefix; _share/doc/perfstatd/examples_ has a
commented file to start from.

# SIGNALS

*SIGHUP*
	Read the settings, the catalog, the certificates and the secrets again.

*SIGTERM*, *SIGINT*
	Exit.

# ENVIRONMENT

*PERF_CPUID*
	Overrides the CPU's identity, as it does for perf.

*CREDENTIALS_DIRECTORY*
	Where relative paths in the settings *tls* and *auth* are looked up.

*RUNTIME_DIRECTORY*
	The directory of the socket through which *perfstatctl*(1) can reach the daemon
	without a bus. Without systemd, the daemon also saves its totals there, for its
	next start. While it cannot save them, as when the disk is full, it serves no
	totals and its state is *degraded*.

*SYSTEMD_LOG_LEVEL*
	The default for *--log-level*.

*FDSTORE*
	How many descriptors systemd will store; 2048 if unset.

# FILES

_/etc/perfstatd/perfstatd.json_, _/etc/perfstatd/conf.d/\*.json_
	The settings.

_PREFIX/share/perfstatd/catalog_, _/usr/share/perfstatd/catalog_
	perf's events and metrics for each CPU model; the first that exists is used.
	They come from the package perfstatd-catalog, or from *perfstatctl catalog
	import*. Without them, the built-in metrics and your own still work.

_PREFIX/libexec/perfstatd/perfstatd-web_
	The web process. If there is one in the directory of *perfstatd*, that is used
	instead.

_/usr/share/dbus-1/interfaces/org.perfstatd.Daemon1.xml_
	The D-Bus interface.

# EXIT STATUS

0 on success, 1 on failure, and 2 for bad usage or bad settings.

# SEE ALSO

*perfstatctl*(1), *perfstatd.json*(5), *perf-stat*(1), *perf_event_open*(2)
