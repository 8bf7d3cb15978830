import os
import unittest
from unittest import mock

import leasesvc
from leasesvc import testing


class Helpers(unittest.TestCase):
    def test_a_fake_term_works_until_it_is_lost(self):
        term = testing.FakeTerm(epoch=7, slot=2, checkpoint="a")
        self.assertEqual((term.epoch, term.slot, term.checkpoint, term.lost.is_set()), (7, 2, "a", False))
        term.save("b")
        term.publish("v")
        term.lose()
        self.assertRaises(leasesvc.LostError, term.save, "c")
        self.assertEqual(
            (term.checkpoint, term.lease["value"], term.lost.wait(60), term.remaining()), ("b", "v", True, 0)
        )

    def test_errors_can_be_made(self):
        self.assertEqual((leasesvc.HeldError().code, leasesvc.DoneError(result="42").result), ("held", "42"))

    def test_a_server_is_new_and_lasts_for_its_block(self):
        for _ in range(2):
            with (
                mock.patch.dict(os.environ, LEASESVC_LOG_LEVEL="error"),
                testing.serve(os.environ["SERVER_BINARY"]) as url,
            ):
                client = leasesvc.Client([url], retry_for=0)
                self.assertEqual(client.acquire("a")["epoch"], 1)
        self.assertRaises(leasesvc.UnavailableError, client.get, "a")
        with self.assertRaisesRegex(RuntimeError, "did not start"), testing.serve("false"):
            self.fail("it ran")
