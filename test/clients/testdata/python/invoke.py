"""Plays Lambda, which may deliver a scheduled event more than once, and retries after an error."""

import reports
from scheduled import handler


def invoke(time):
    event = {"source": "aws.events", "detail-type": "Scheduled Event", "time": time, "detail": {}}
    try:
        print(handler(event, None))
    except Exception as error:
        print(type(error).__name__)


first, second = "2026-01-02T03:00:00Z", "2026-01-03T03:00:00Z"
reports.faults.append(ConnectionError())
invoke(first)
reports.while_sending.append(lambda: invoke(first))
invoke(first)
invoke(first)
invoke(second)
