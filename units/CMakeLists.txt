# systemd looks in lib/, also where libraries go to lib64/ or lib/TRIPLET/.
set(PERFSTATD_UNIT_DIR lib/systemd/system CACHE STRING "Where units go: absolute, or under the prefix")

install(FILES perfstatd.socket DESTINATION ${PERFSTATD_UNIT_DIR})
install(FILES perfstatd.sysusers DESTINATION lib/sysusers.d RENAME perfstatd.conf)
install(FILES org.perfstatd.Daemon1.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/dbus-1/system.d)
install(FILES org.perfstatd.Daemon1.xml DESTINATION ${CMAKE_INSTALL_DATADIR}/dbus-1/interfaces)
install(FILES cap-sys-admin.conf ../config/perfstatd.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)
