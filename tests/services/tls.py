"""A counter store behind TLS. Usage: tls.py PORT CERTIFICATE KEY"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

adds: dict[str, list[int]] = {}


class Counters(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = str(sum(adds.get(self.path, []))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        amount = int(self.rfile.read(int(self.headers["Content-Length"])))
        adds.setdefault(self.path, []).append(amount)
        self.do_GET()


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2], sys.argv[3])
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Counters)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
