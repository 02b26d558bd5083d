"""Keeps generated requests from waiting for events, and gives some of them a subscription that exists."""

from typing import Any

import schemathesis


@schemathesis.hook
def before_call(context: Any, case: Any, arguments: Any) -> None:
    if case.path.startswith("/v1/subscriptions/{name}/"):
        case.path_parameters["name"] = "jobs"
    if case.path.endswith("/pull"):
        if isinstance(case.body, dict):
            case.body["wait"] = "0s"
        else:
            case.query = {"wait": "0s"}
    if case.method == "GET" and case.path in ("/v1/events", "/v1/interest", "/v1/tables/{name}"):
        case.query = {**(case.query or {}), "follow": "false"}
