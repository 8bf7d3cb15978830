"""The tests run against a new server at LEASESVC_URL, and tamper with requests and the wall clock."""

import json
import os
import threading
import time
import unittest
from email import message_from_string
from unittest import mock

import leasesvc
from leasesvc._http import Connections
from leasesvc._wire import Response

URL = os.environ["LEASESVC_URL"]


def problem(status, code):
    body = json.dumps({"status": status, "code": code, "detail": "No."})
    return Response(status, message_from_string("Content-Type: application/problem+json"), body.encode())


def reply(body):
    return Response(200, message_from_string(""), json.dumps(body).encode())


class Scene(unittest.TestCase):
    def setUp(self):
        self.client, self.name = leasesvc.Client([URL]), self.id()
        self.sent = []  # each request's route, fields and key
        self.answers = {}  # for a route, replies to give in place of the server's
        self.delays = {}  # for a route, how far the clock moves while its reply is on the way
        self.replace_answer = lambda route: None  # is called as each reply arrives
        self.skew = 0  # moves the wall clock and no timer, as a suspended machine does
        real_send, real_time = Connections.send, time.time

        def send(connections, stop, request, key, timeout):
            route = request.route.path.rpartition("/")[2]
            if route != "healthz":
                self.sent.append((route, json.loads(request.body or "{}"), key))
            answers = self.answers.get(route)
            response = answers.pop(0) if answers else real_send(connections, stop, request, key, timeout)
            self.skew += self.delays.get(route, 0)
            return self.replace_answer(route) or response

        for patch in (
            mock.patch.object(Connections, "send", send),
            mock.patch("time.time", lambda: real_time() + self.skew),
        ):
            patch.start()
            self.addCleanup(patch.stop)

    def tearDown(self):
        self.assertEqual(threading.enumerate(), [threading.main_thread()])

    def lease(self, **options):
        return self.client.lease(self.name, **options)

    def ended(self):
        return self.client.get(self.name)["previous"]

    def after_replay(self):
        """Delivers each renewal again, as a proxy that had held it up would. It returns each checkpoint and value."""
        seen = set()
        for fields in [fields for route, fields, _ in self.sent if route == "renew"]:
            self.client.batch([{"op": "renew", "name": self.name, **fields}])
            lease = self.client.get(self.name)
            seen.add((lease.get("checkpoint"), lease.get("value")))
        return seen

    def spin_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
