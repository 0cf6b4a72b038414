"""What the daemon tells systemd, and the socket that it takes from it."""
import signal
import socket

from harness import wait_for
from harness.simhost import Simhost


def test_readiness_status_reload_and_stopping(start, supervisor):
    daemon = start(host=Simhost("skylakex", "--cores", "1"), metrics=["ipc"], **supervisor.options())
    assert supervisor.told("READY") == ["1"]
    assert "2 events on 4 CPUs" in supervisor.told("STATUS")[-1]

    daemon.reload(cpus="0-1")
    assert supervisor.told("RELOADING") == ["1"] and supervisor.told("READY") == ["1", "1"]
    assert "on 2 CPUs" in supervisor.told("STATUS")[-1]

    # Without READY=1 after a failure too, systemd would take the unit to be reloading for ever.
    daemon.configure(interval="soon")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for("the reason", lambda: "soon" in supervisor.told("STATUS")[-1])
    assert len(supervisor.told("READY")) == 3

    daemon.stop()
    assert supervisor.told("STOPPING") == ["1"] and not supervisor.told("WATCHDOG")


def test_the_watchdog_is_fed_between_distant_samples_and_in_a_pause(serve, bus, supervisor):
    serve(interval="1h", **supervisor.options(WATCHDOG_USEC=100_000))

    def wait_for_feeding():
        fed = len(supervisor.told("WATCHDOG"))
        wait_for("WATCHDOG=1", lambda: supervisor.told("WATCHDOG").count("1") >= fed + 3)

    wait_for_feeding()
    bus.ctl("pause")
    assert supervisor.told("STATUS")[-1].startswith("Paused")
    wait_for_feeding()


def test_a_passed_socket_replaces_listen_even_after_a_reload(start, supervisor):
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    supervisor.store.append(("perfstatd.socket", listener.detach()))
    daemon = start(listen=[address], **supervisor.options())  # to which it could not bind
    assert daemon.reload(listen=["127.0.0.1:0"]).samples > 0
    assert daemon.log.count("serving http") == 1
