"""Subscribes a webhook at the server HOST:PORT, and prints the first delivery if its signature is good.

Given a certificate and its key as well, it speaks TLS.
"""

import http.client
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks.webhooks import Webhook


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        print(json.dumps(Webhook(secret).verify(body, dict(self.headers))))
        self.send_response(204)
        self.end_headers()


receiver = HTTPServer(("127.0.0.1", 0), Receiver)
receiver.timeout = 60
scheme = "http"
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2], sys.argv[3])
    scheme, receiver.socket = "https", context.wrap_socket(receiver.socket, server_side=True)
terms = {"from": "start", "webhook": f"{scheme}://127.0.0.1:{receiver.server_port}/"}
connection = http.client.HTTPConnection(sys.argv[1])
connection.request("PUT", "/v1/subscriptions/hook", json.dumps(terms))
secret: str = json.load(connection.getresponse())["webhook"]["secret"]
receiver.handle_request()
