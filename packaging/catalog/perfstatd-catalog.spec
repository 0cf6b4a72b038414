# Built by packaging/build-catalog, in a folder with the imported catalog.
Name:           perfstatd-catalog
Version:        %{package_version}
Release:        1
Summary:        Events and metrics of each CPU model, for perfstatd
License:        GPL-2.0-only
BuildArch:      noarch
Enhances:       perfstatd

%description
The tables that perf is built from, taken from the Linux kernel's source.
With them, perfstatd knows the vendors' events and metrics by name.

%install
mkdir -p %{buildroot}%{_datadir}/perfstatd
cp -R catalog %{buildroot}%{_datadir}/perfstatd

%posttrans
# A running daemon reads the catalog again only when it reloads.
if [ -d /run/systemd/system ] && systemctl --quiet is-active perfstatd.service; then
    systemctl reload perfstatd.service || :
fi

%files
%license NOTICE
%{_datadir}/perfstatd
