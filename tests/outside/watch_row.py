"""Subscribes to a row at the server HOST:PORT as a UPnP control point, and prints what each NOTIFY changes."""

import asyncio
import json
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import Element

import voluptuous
from async_upnp_client.aiohttp import AiohttpNotifyServer, AiohttpRequester
from async_upnp_client.client import UpnpDevice, UpnpService, UpnpStateVariable
from async_upnp_client.const import (
    STATE_VARIABLE_TYPE_MAPPING,
    DeviceInfo,
    HttpRequest,
    ServiceInfo,
    StateVariableInfo,
    StateVariableTypeInfo,
)
from async_upnp_client.exceptions import UpnpResponseError

BASE = f"http://{sys.argv[1]}"
NO_XML = Element("none")


def variable(name: str, data_type: str) -> UpnpStateVariable[Any]:
    mapping = STATE_VARIABLE_TYPE_MAPPING[data_type]
    kind = StateVariableTypeInfo(data_type, mapping, None, {}, None, NO_XML)
    info = StateVariableInfo(name, True, kind, NO_XML)
    return UpnpStateVariable(info, voluptuous.Schema(mapping["type"]))


def row_as_service(requester: AiohttpRequester) -> UpnpService:
    """A row has no description to fetch, so its variables are listed here."""
    info = ServiceInfo("row", "row", "", "/v1/tables/Lamps/1", "", NO_XML)
    variables = [variable("level", "i4"), variable("scene", "string"), variable("removed", "boolean")]
    service = UpnpService(requester, info, variables, [])
    fields: dict[str, Any] = dict.fromkeys(DeviceInfo._fields, "")
    fields.update(url=BASE, icons=[], xml=NO_XML)
    UpnpDevice(requester, DeviceInfo(**fields), [service], [])
    return service


async def main() -> None:
    requester = AiohttpRequester()
    service = row_as_service(requester)
    messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    def on_event(_: UpnpService, changed: Sequence[UpnpStateVariable[Any]]) -> None:
        messages.put_nowait({each.name: each.value for each in changed})

    async def publish(**event: object) -> None:
        await requester.async_http_request(HttpRequest("POST", f"{BASE}/v1/events", {}, json.dumps(event)))

    async def print_next() -> None:
        print(json.dumps(await asyncio.wait_for(messages.get(), 60), sort_keys=True, ensure_ascii=False))

    service.on_event = on_event
    server = AiohttpNotifyServer(requester, source=("127.0.0.1", 0))
    await server.async_start_server()
    handler = server.event_handler

    await publish(type="Set", time=1, id=1, level=40, scene="<tea> & café")
    sid, _ = await handler.async_subscribe(service)
    await print_next()
    await publish(type="Set", time=2, id=2, level=1, scene="another row")
    await publish(type="Set", time=3, id=1, level=55, scene="<tea> & café")
    await print_next()
    renewed, lease = await handler.async_resubscribe(sid, timedelta(seconds=300))
    print(renewed == sid, lease.seconds)
    await publish(type="Off", time=4, id=1)
    await print_next()
    await handler.async_unsubscribe(sid)

    sid, _ = await handler.async_subscribe(service, timedelta(seconds=1))
    await asyncio.sleep(2)
    try:
        await handler.async_unsubscribe(sid)
    except UpnpResponseError as error:
        print("expired", error.status)
    await server.async_stop_server()


asyncio.run(main())
