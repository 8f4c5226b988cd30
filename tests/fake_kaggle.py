"""A loopback server that answers the calls of Kaggle's official client."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = "hang up"


class CutShort(bytes):
    """A body whose last byte never comes."""


class FakeKaggle(ThreadingHTTPServer):
    """`faults[call]` replaces a call's answer by (status, body), HANG_UP or a function's result."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.archives, self.faults, self.calls, self.submissions = {}, {}, [], []
        self.scorings = [{"status": "COMPLETE", "publicScore": "0.95000"}]  # the last one repeats
        self.upload = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, call, request):
        self.calls.append(call)
        fault = self.faults.get(call)
        return (fault(request) if callable(fault) else fault) or self.usual_answer(call, request)

    def usual_answer(self, call, request):
        match call:
            case "IntrospectToken":
                return 200, {"active": True, "username": "someone"}
            case "DownloadDataFiles" if request["competitionName"] in self.archives:
                return 302, f"{self.url}/{request['competitionName']}.zip"
            case "StartSubmissionUpload":
                self.upload = {"fileName": request["fileName"]}
                return 200, {"token": "blob", "createUrl": f"{self.url}/Upload"}
            case "Upload":
                self.upload["content"] = request
                return 200, {}
            case "CreateSubmission":
                ref = 101 + len(self.submissions)
                self.submissions.append(self.upload | request | {"ref": ref})
                return 200, {"message": "Successfully submitted", "ref": ref}
            case "ListSubmissions":
                listed = [
                    {"ref": made["ref"], "fileName": made["fileName"]}
                    for made in reversed(self.submissions)
                    if made["competitionName"] == request["competitionName"]
                ]
                return 200, {"submissions": listed}
            case "GetSubmission" if any(s["ref"] == request["ref"] for s in self.submissions):
                scoring = self.scorings.pop(0) if len(self.scorings) > 1 else self.scorings[0]
                return 200, {"ref": request["ref"], **scoring}
            case _ if call.endswith(".zip"):
                return 200, self.archives[call.removesuffix(".zip")]
        return 404, {"code": 404, "message": "Not found"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(content) if self.command == "POST" else content
        answer = self.server.answer(self.path.rsplit("/", 1)[1], request)
        if answer == HANG_UP:
            return
        status, body = answer
        self.send_response(status)
        if status == 302:
            self.send_header("Location", body)
            body = b""
        elif isinstance(body, dict):
            self.send_header("Content-Type", "application/json")
            body = json.dumps(body).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-1] if isinstance(body, CutShort) else body)

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass
