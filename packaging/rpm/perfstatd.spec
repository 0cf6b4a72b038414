# Built by packaging/build-rpm, in a copy of the source. It uses no distribution's own macros, so any rpm will do.
%global units %{_prefix}/lib/systemd/system
%global debug_package %{nil}
%global _build_id_links none

Name:           perfstatd
Version:        %{package_version}
Release:        1%{?dist}
Summary:        CPU performance counter metrics for Prometheus and D-Bus
License:        MIT
BuildRequires:  bison clang cmake flex gcc make scdoc
BuildRequires:  pkgconfig(libarchive) pkgconfig(libcjson) pkgconfig(libmicrohttpd) pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libcap) pkgconfig(libseccomp) pkgconfig(smartcols) pkgconfig(libxxhash)
BuildRequires:  pkgconfig(gnutls) pkgconfig(libbpf) pkgconfig(libzstd) pkgconfig(zlib) pkgconfig(libxcrypt) pkgconfig(yaml-0.1)
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd
Recommends:     dbus perfstatd-catalog

%description
perfstatd keeps hardware and software counters open on every CPU, evaluates
the metric formulas of "perf stat -M" over them, and serves the results to
Prometheus and over D-Bus. perfstatctl shows them and controls the service.

%build
%{?set_build_flags}
cmake -B build -DCMAKE_INSTALL_PREFIX=%{_prefix} -DBUILD_TESTING=OFF
cmake --build build --parallel %{_smp_build_ncpus}

%install
DESTDIR=%{buildroot} cmake --install build --strip

%post
systemd-sysusers perfstatd.conf || :
if [ -d /run/systemd/system ]; then
    # The bus read our policy as it was unpacked, and ignored the part for a user that did not exist yet.
    if [ -S /run/dbus/system_bus_socket ]; then
        busctl call org.freedesktop.DBus /org/freedesktop/DBus org.freedesktop.DBus ReloadConfig || :
    fi
    systemctl daemon-reload || :
fi
if [ "$1" -eq 1 ]; then
    systemctl --no-reload preset perfstatd.service || :
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable perfstatd.socket perfstatd.service || :
    if [ -d /run/systemd/system ]; then
        systemctl stop perfstatd.socket perfstatd.service || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    # An upgrade is one restart: stopping first would empty the descriptor store.
    if [ "$1" -ge 1 ]; then
        systemctl try-restart perfstatd.service || :
    fi
fi
# The unit keeps this folder when it stops, for the totals that a failed start leaves there.
if [ "$1" -eq 0 ]; then
    rm -rf /run/perfstatd
fi

%files
%license LICENSE
%{_bindir}/perfstatd
%{_bindir}/perfstatctl
%{_libexecdir}/perfstatd
%dir %{_sysconfdir}/perfstatd
%dir %{_sysconfdir}/perfstatd/conf.d
%config(noreplace) %{_sysconfdir}/perfstatd/perfstatd.json
%{units}/perfstatd.service
%{units}/perfstatd.socket
%{_prefix}/lib/sysusers.d/perfstatd.conf
%{_datadir}/dbus-1/system.d/org.perfstatd.Daemon1.conf
%{_datadir}/dbus-1/interfaces/org.perfstatd.Daemon1.xml
%{_datadir}/bash-completion/completions/perfstat*
%{_datadir}/zsh/site-functions/_perfstatd
%dir %{_datadir}/perfstatd
%{_datadir}/perfstatd/grafana
%{_datadir}/perfstatd/prometheus
%doc %{_datadir}/doc/perfstatd
%{_mandir}/man[158]/perfstat*
