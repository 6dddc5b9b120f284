"""Serves a file, a git repository, a Python package and an npm package, by HTTP and by TLS.

Prints the two ports, and ends with its standard input.
"""
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
import zipfile

subprocess.run("""
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ../cert.pem \
        -subj /CN=files.test -addext subjectAltName=DNS:files.test 2>/dev/null
    echo hello >file
    git init -q repo && git -C repo -c user.name=t -c user.email=t@files.test commit -qm first --allow-empty
    git -C repo update-server-info
    mkdir -p simple/tiny package && echo '{"name":"tiny","version":"1.0.0"}' >package/package.json
    tar czf tiny.tgz package
""", shell=True, check=True)
with zipfile.ZipFile("simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "")
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    wheel.writestr("tiny-1.dist-info/RECORD", "")

plain, secure = (
    http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    for _ in range(2)
)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("../cert.pem", "key.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
dist = {"tarball": f"https://files.test:{secure.server_port}/tiny.tgz"}
with open("tiny", "w") as listing:
    versions = {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": dist}}
    json.dump({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}, listing)

for server in plain, secure:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(plain.server_port, secure.server_port, flush=True)
sys.stdin.read()
os._exit(0)
