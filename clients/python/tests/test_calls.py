import json
import math
import os
import pprint
import tempfile
from datetime import datetime, timedelta
from unittest import mock

import leasesvc
from leasesvc import LeaseError
from leasesvc._http import Connections
from support import URL, Scene, problem


class Calls(Scene):
    def test_a_term_is_carried_by_plain_calls(self):
        client, name = self.client, self.name
        secret = client.acquire(name, holder="a", ttl=600)["secret"]
        self.assertRaisesRegex(leasesvc.HeldError, f"{name}.*'a' holds epoch 1$", client.acquire, name)
        self.assertEqual(client.renew(name, secret, value="v")["value"], "v")
        self.assertEqual(client.check(name, holder="a")["epoch"], 1)
        self.assertEqual([lease["name"] for lease in client.list(prefix=name, attention=False)["leases"]], [name])
        client.save_output(name, secret, "x" * 2_000_000 + "hello")
        self.assertEqual((client.output(name)["output"][-6:], client.output(name)["truncated"]), ("xhello", True))
        self.assertEqual(client.revoke(name, epoch=1, reason="why")["revoke_reason"], "why")
        self.assertRaises(leasesvc.LostError, client.renew, name, secret)
        client.release(name, secret, exit_code=3)
        self.assertEqual(client.history(name)[0]["exit_code"], 3)
        client.forget(name)
        with self.assertRaises(LeaseError) as raised:
            client.get(name)
        self.assertEqual(raised.exception.code, "not_found")

    def test_a_delayed_try_undoes_no_later_renewal_of_another_process(self):
        secret = self.client.acquire(self.name)["secret"]
        for text in "123":
            leasesvc.Client([URL]).renew(self.name, secret, checkpoint=text, value=text)
        self.assertEqual(self.after_replay(), {("3", "3")})

    def test_a_second_try_stays_with_its_server_though_another_call_has_left_it(self):
        client, asked, real_send = leasesvc.Client([URL, URL]), [], Connections.send

        def send(connections, stop, request, *rest):
            if request.route.path.endswith("/acquire"):
                asked.append(connections)
                if len(asked) == 1:
                    self.answers["sweep"] = [problem(503, "unavailable")]
                    client.sweep()
                    stop.sleep(60)
            return real_send(connections, stop, request, *rest)

        with mock.patch.object(Connections, "send", send):
            client.acquire(self.name, ttl=4)
        self.assertIs(asked[1], asked[0])

    def test_a_job_is_watched_over(self):
        client, name = self.client, self.name
        self.assertEqual(client.expect(name, schedule="@yearly", late="5m")["expect"]["late_ms"], 300_000)
        self.assertIn("until", client.pause(name, for_=60)["paused"])
        self.assertRaises(leasesvc.TickTakenError, client.acquire, name, schedule="@yearly")
        self.assertNotIn("paused", client.resume(name))
        with self.lease(schedule="@yearly") as term:
            term.set_result(exit_code=-9)
        self.assertEqual(self.ended()["exit_code"], 255)
        self.assertIn("retry_tick", client.retry(name, epoch=1))
        client.sweep()

    def test_a_batch_has_a_result_for_each_entry(self):
        first, second = self.client.batch([{"op": "acquire", "name": self.name, "ttl": 5}] * 2)
        self.assertEqual((first["ttl_ms"], type(second)), (5000, leasesvc.HeldError))

    def test_a_grant_prints_without_its_secret(self):
        grant = self.client.acquire(self.name)
        renewal = {"op": "renew", "name": self.name, "secret": grant.secret}
        for each in grant, self.client.renew(self.name, grant["secret"]), *self.client.batch([renewal]):
            self.assertNotIn(grant.secret, f"{each} {each!r} {pprint.pformat(each)} {dict(each)} {each.items()}")
            self.assertEqual([each.secret, json.loads(json.dumps(each))["secret"]], [self.sent[0][1]["secret"]] * 2)

    def test_the_environment_gives_the_servers_and_only_their_key(self):
        self.answers["sweep"] = [problem(403, "forbidden")] * 3
        with tempfile.NamedTemporaryFile("w", buffering=1) as file:
            file.write("filed\n")
            for key_file, urls in ("", None), (file.name, None), (file.name, [URL]):
                settings = {
                    "LEASESVC_URL": f"{URL}, {URL}",
                    "LEASESVC_API_KEY": "plain",
                    "LEASESVC_API_KEY_FILE": key_file,
                }
                with mock.patch.dict(os.environ, settings):
                    self.assertRaises(LeaseError, leasesvc.Client(urls).sweep)
        self.assertEqual([key for _, _, key in self.sent], ["plain", "filed", ""])
        with mock.patch.dict(os.environ, LEASESVC_URL=""):
            self.assertRaisesRegex(LeaseError, "LEASESVC_URL is not set", leasesvc.Client)

    def test_a_forced_revoke_can_be_repeated(self):
        self.client.acquire(self.name)
        for _ in range(2):
            self.assertEqual(self.client.revoke(self.name, epoch=1, force=True)["state"], "free")

    def test_each_way_to_write_a_duration_means_the_same(self):
        for ttl in 90, 90.0, "90", " 1m30s\n", "1.5m", "90000ms", timedelta(seconds=90):
            with self.lease(ttl=ttl) as term:
                self.assertEqual(term.lease["ttl_ms"], 90_000)

    def test_bad_input_is_refused_before_anything_is_sent(self):
        bad = [("ttl", 30000), ("ttl", True), ("wait", -1), ("wait", math.nan), ("retain", "a week")]
        bad += [("tick", datetime(2026, 1, 1)), ("value", "x" * 200_000), ("confirm_within", 60), ("secret", "s" * 16)]
        bad += [("tick", None), ("tick", ""), ("schedule", None), ("once", None)]
        for field, value in bad:
            with self.assertRaises(LeaseError) as raised, self.lease(**{field: value}):
                self.fail("it ran")
            self.assertEqual(raised.exception.field, field)
        self.assertRaisesRegex(LeaseError, "tick", self.client.batch, [{"op": "acquire", "name": "a", "tick": None}])
        self.assertRaisesRegex(LeaseError, "name", self.client.get, "..")
        for urls in URL, [], ["localhost:8080"]:
            self.assertRaisesRegex(LeaseError, "urls", leasesvc.Client, urls)
        self.assertRaisesRegex(LeaseError, "api_key", leasesvc.Client, [URL], api_key="two\nlines")
        self.assertEqual(self.sent, [])
        self.assertRaisesRegex(LeaseError, '"onse" is unknown', self.client.acquire, self.name, onse=True)

    def test_a_wait_is_asked_for_25_seconds_at_a_time_under_one_secret(self):
        self.answers["acquire"] = [problem(409, "held")] * 2
        self.client.acquire(self.name, wait=math.inf)
        self.assertEqual([fields["wait"] for _, fields, _ in self.sent[:3]], ["1.000s", "25.000s", "25.000s"])
        self.assertEqual(len({fields["secret"] for _, fields, _ in self.sent}), 1)

    def test_a_key_is_read_again_after_a_401_even_at_the_end_of_a_long_outage(self):
        client = leasesvc.Client([URL], api_key=["new", "\ufeffKEY='old'\r\n"].pop)
        self.answers["acquire"] = [problem(503, "unavailable"), problem(401, "unauthorized"), problem(403, "forbidden")]
        self.delays["acquire"] = 60
        self.assertRaises(LeaseError, client.acquire, self.name, wait="1h")
        self.assertEqual([key for _, _, key in self.sent[:3]], ["old", "old", "new"])

    def test_a_url_with_a_wrong_path_is_passed_over(self):
        self.assertEqual(leasesvc.Client([URL + "/wrong", URL]).acquire(self.name)["epoch"], 1)
        self.assertRaisesRegex(LeaseError, "URL is wrong", next, leasesvc.Client([URL + "/wrong"]).observe(self.name))
