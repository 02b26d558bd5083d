"""Publishes four orders to the server at HOST:PORT: binary, structured, and two in a batch."""

import http.client
import sys

from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent


def order(amount: int) -> CloudEvent:
    attributes = {"type": "shop.order", "source": "/till", "subject": "100% café"}
    return CloudEvent({**attributes, "datacontenttype": "application/json"}, {"amount": amount})


def post(headers: dict[str, str], body: bytes) -> None:
    connection = http.client.HTTPConnection(sys.argv[1])
    connection.request("POST", "/v1/events", body, headers)
    answer = connection.getresponse()
    if answer.status != 200:
        sys.exit(answer.read().decode())


for message in [to_binary_event(order(1)), to_structured_event(order(2))]:
    post(message.headers, message.body)
batch = b",".join(to_structured_event(order(amount)).body for amount in [4, 8])
post({"content-type": "application/cloudevents-batch+json"}, b"[" + batch + b"]")
