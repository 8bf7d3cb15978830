import asyncio
import contextlib
import os
import socket
import threading
import warnings
from unittest import mock

import leasesvc
from support import URL, Scene


class Connections(Scene):
    def connections(self):
        """Returns a list that gains each socket that the client opens."""
        opened, connect = [], socket.create_connection

        def spy(*args):
            opened.append(connect(*args))
            return opened[-1]

        patch = mock.patch("socket.create_connection", spy)
        patch.start()
        self.addCleanup(patch.stop)
        return opened

    def listener(self):
        """Returns a socket that answers nothing, and its address."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)
        listener.settimeout(60)
        return listener, f"127.0.0.1:{listener.getsockname()[1]}"

    def cancel_after(self, client, event):
        """Cancels a wait for the lease once the function has returned, and expects that to be quick."""

        async def main():
            observing = asyncio.ensure_future(anext(client.observe_async(self.name)))
            seen = await asyncio.to_thread(event)
            observing.cancel()
            await asyncio.wait([observing], timeout=10)
            self.assertTrue(observing.cancelled())
            return seen

        return asyncio.run(main())

    def test_one_connection_serves_call_after_call(self):
        opened = self.connections()
        with self.lease() as term:
            term.save("1")
        self.client.sweep()
        self.assertRaises(leasesvc.LostError, self.client.check, self.name, epoch=1)
        self.client.get(self.name)
        self.assertEqual(len(opened), 1)

    def test_a_connection_that_has_closed_or_is_old_is_replaced_with_no_fault(self):
        opened, client = self.connections(), leasesvc.Client([URL], retry_for=0)
        client.sweep()
        opened[0].shutdown(socket.SHUT_RDWR)
        client.sweep()
        self.skew += 60
        client.sweep()
        self.assertEqual([sock.fileno() != -1 for sock in opened], [False, False, True])

    def test_a_child_leaves_its_parents_connection_alone(self):
        opened = self.connections()
        self.client.sweep()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if not child:
            with contextlib.suppress(Exception):
                self.client.sweep()
            os._exit(len(opened))
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 2)
        self.client.sweep()
        self.assertEqual(len(opened), 1)

    def test_cancelling_hangs_up_on_a_silent_server(self):
        listener, address = self.listener()

        def asked():
            connection, _ = listener.accept()
            connection.settimeout(10)
            connection.recv(1)
            return connection

        with self.cancel_after(leasesvc.Client([f"http://{address}"]), asked) as connection:
            self.assertIn(b"HTTP/1.1", connection.makefile("rb").read())

    def test_cancelling_waits_for_neither_a_handshake_nor_a_key(self):
        listener, address = self.listener()
        connection, _ = self.cancel_after(leasesvc.Client([f"https://{address}"]), listener.accept)
        connection.close()
        asked, answer = threading.Event(), threading.Event()
        self.cancel_after(leasesvc.Client([URL], api_key=lambda: (asked.set(), answer.wait(30))), asked.wait)
        answer.set()
        self.spin_until(lambda: threading.active_count() == 1)

    def test_no_proxy_takes_hosts_and_networks(self):
        _, address = self.listener()
        opened = self.connections()
        for no_proxy in "*", "other.test, 127.0.0.1", URL.removeprefix("http://"), "10.0.0.0/8,127.0.0.0/8":
            with mock.patch.dict(os.environ, http_proxy=address, no_proxy=no_proxy):
                client = leasesvc.Client([URL], retry_for=0)
            client.sweep()
            self.assertEqual(f"http://127.0.0.1:{opened[-1].getpeername()[1]}", URL)

    def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(self):
        for proxy in "socks5://ann:hunter2@127.0.0.1:1080", "http://ann:hunter2@127.0.0.1:port":
            with mock.patch.dict(os.environ, http_proxy=proxy, no_proxy=""):
                self.assertRaisesRegex(leasesvc.LeaseError, "^HTTP_PROXY(?!.*hunter2)", leasesvc.Client, [URL])
