"""Operators of a few lines each, for behaviour that needs a network, a Job or another controller.

`manager.py NAME [OPTION]` runs the subclass of `Operator` with that name, as an `entrypoint`.
"""

import json
import os
import signal
import socket
import ssl
import sys
import time
import urllib.error
import urllib.request
from typing import ClassVar

OPTION = sys.argv[-1]
LEAKED = []
FINALIZER = "example.com/cleanup"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
TLS = ssl.create_default_context(cafile=f"{ACCOUNT}/ca.crt")
VERSIONS = {
    "Certificate": "cert-manager.io/v1",
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "Deployment": "apps/v1",
    "Gauge": "metrics.example.org/v1",
    "Job": "batch/v1",
    "Shop": "example.com/v1",
    "Till": "example.com/v1",
}


def request(method, kind, namespace="", rest="", body=None):
    """Returns None for a 404 or a 409."""
    version = VERSIONS.get(kind, "v1")
    root = "apis" if "/" in version else "api"
    scope = f"namespaces/{namespace}/" if namespace else ""
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    url += f"/{root}/{version}/{scope}{kind.lower()}s{rest}"
    with open(f"{ACCOUNT}/token") as token:
        headers = {"Authorization": f"Bearer {token.read()}", "Content-Type": "application/json"}
    data = body and json.dumps({"apiVersion": version, "kind": kind, **body}).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method), context=TLS) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        if error.code not in (404, 409):
            raise
        return None


def template(**spec):
    containers = [{"name": "main", "image": "127.0.0.1:9/absent"}]
    return {"metadata": {"labels": {"app": "shop"}}, "spec": {"containers": containers, **spec}}


class Operator:
    """Reconciles one Shop. `clean` returns something true, or raises, while it has to wait."""

    def __init__(self, shop):
        self.shop, self.name, self.namespace = shop, shop["metadata"]["name"], shop["metadata"]["namespace"]
        self.id = f"{self.namespace}-{self.name}"

    def get(self, kind, name):
        return request("GET", kind, self.namespace, f"/{name}")

    def delete(self, kind, name):
        request("DELETE", kind, self.namespace, f"/{name}")

    def own(self, kind, name, **fields):
        uid = self.shop["metadata"]["uid"]
        owner = {"apiVersion": "example.com/v1", "kind": "Shop", "name": self.name, "uid": uid, "controller": True}
        body = {"metadata": {"name": name, "ownerReferences": [owner]}, **fields}
        return self.get(kind, name) or request("POST", kind, self.namespace, body=body)

    def controls(self, found):
        return any(it["uid"] == self.shop["metadata"]["uid"] for it in found["metadata"].get("ownerReferences", []))

    def serve(self):
        self.own("Deployment", self.name, spec={"selector": {"matchLabels": {"app": "shop"}}, "template": template()})
        return self.own("Service", self.name, spec={"selector": {"app": "shop"}, "ports": [{"port": 80}]})

    def build(self):
        self.own("ConfigMap", self.name)

    def clean(self):
        return False

    def reconcile(self):
        metadata = self.shop["metadata"]
        finalizers = metadata.setdefault("finalizers", [])
        if "deletionTimestamp" not in metadata:
            if FINALIZER in finalizers:
                return self.build()
            finalizers.append(FINALIZER)
        elif FINALIZER not in finalizers or self.clean():
            return None
        else:
            finalizers.remove(FINALIZER)
        return request("PUT", "Shop", self.namespace, f"/{self.name}", self.shop)


class Empty(Operator):
    def build(self):
        pass


class Leaks(Operator):
    """Its cleanup forgets the kinds that a test writes into `LEAKED`, as another revision's source would."""

    def build(self):
        for kind, fields in [("ConfigMap", {}), ("Secret", {}), ("Service", {"spec": {"ports": [{"port": 80}]}})]:
            if not self.get(kind, self.name):
                request("POST", kind, self.namespace, body={"metadata": {"name": self.name}, **fields})

    def clean(self):
        for kind in {"ConfigMap", "Secret", "Service"} - set(LEAKED):
            self.delete(kind, self.name)


class Dies(Operator):
    """Exits halfway through its work, and has no status to show that."""

    def build(self):
        super().build()
        sys.exit("panic: the size is nil")


class Busy(Operator):
    """Has no finalizer. Its only worker is held up for five seconds just as a Shop is deleted."""

    held_up: ClassVar[set[str]] = set()

    def reconcile(self):
        is_terminating = "deletionTimestamp" in self.shop["metadata"]
        if is_terminating and self.id not in self.held_up:
            self.held_up.add(self.id)
            time.sleep(5)
        elif not (is_terminating and OPTION == "careful"):
            self.build()


class Dials(Operator):
    """Its cleanup must reach an address first."""

    def build(self):
        self.serve()

    def clean(self):
        if OPTION == "pod":
            host = request("GET", "Pod", self.namespace)["items"][0]["status"]["podIP"]
        elif OPTION == "service":
            host = self.get("Service", self.name)["spec"]["clusterIP"]
        else:
            host = f"{self.name}.{self.namespace}.svc" if OPTION == "name" else OPTION
        socket.create_connection((host, 80), timeout=1)


class RunsJob(Operator):
    def build(self):
        super().build()
        pod = template(restartPolicy="Never", serviceAccountName=OPTION)
        request("POST", "Job", "small", body={"metadata": {"name": f"{self.id}-setup"}, "spec": {"template": pod}})

    def clean(self):
        request("DELETE", "Job", "small", f"/{self.id}-setup?propagationPolicy=Background")


class Certifies(Operator):
    def build(self):
        self.own("Certificate", self.name, spec={"secretName": f"{self.name}-tls", "dnsNames": [self.name]})

    def clean(self):
        if OPTION == "careful":
            self.delete("Certificate", self.name)
            self.delete("Secret", f"{self.name}-tls")


class Complains(Operator):
    def build(self):
        super().build()
        if "status" not in self.shop:
            request("PUT", "Shop", self.namespace, f"/{self.name}", {**self.shop, "status": {"step": "error"}})
        raise OSError(f"the size 3x is no number, in try {time.monotonic_ns()}")


class Streams(Operator):
    """Asks for a streaming list, and goes on without it."""


class FixedName(Operator):
    """Only the first Shop of a namespace gets the ConfigMap."""

    def build(self):
        self.own("ConfigMap", "settings")

    def clean(self):
        found = self.get("ConfigMap", "settings")
        if found and (OPTION != "careful" or self.controls(found)):
            self.delete("ConfigMap", "settings")


class DeletesKind(Operator):
    def clean(self):
        request("DELETE", "Secret", self.namespace, "?labelSelector=made-by%3Dsmall" * (OPTION == "careful"))


class TwoKinds(Operator):
    """Also gives each Till a Secret of its name, in place of any other."""

    @staticmethod
    def serve_tills():
        for till in request("GET", "Till")["items"]:
            name, namespace, uid = (till["metadata"][key] for key in ("name", "namespace", "uid"))
            found = request("GET", "Secret", namespace, f"/{name}")
            if not (found and found["metadata"].get("ownerReferences")):
                request("DELETE", "Secret", namespace, f"/{name}")
                owner = {"apiVersion": "example.com/v1", "kind": "Till", "name": name, "uid": uid}
                request("POST", "Secret", namespace, body={"metadata": {"name": name, "ownerReferences": [owner]}})


class Feature(Operator):
    """Has a Secret while `spec.metrics` is set, and finds it in a list, as in a cache."""

    def is_on(self):
        return self.shop["spec"]["metrics"]

    def build(self):
        super().build()
        if self.is_on():
            self.own("Secret", f"{self.name}-metrics")
            return
        for found in request("GET", "Secret", self.namespace)["items"]:
            if found["metadata"]["name"] == f"{self.name}-metrics" and (OPTION != "careful" or self.controls(found)):
                self.delete("Secret", f"{self.name}-metrics")


class FeatureByWord(Feature):
    def is_on(self):
        return self.shop["spec"]["dashboard"] == "Managed"


class OwnsNamespace(Operator):
    """Has a Namespace with a workload from its start, and deletes it when it is told to end."""

    @staticmethod
    def start():
        def end(*_):
            request("DELETE", "Namespace", rest="/tools")
            os._exit(0)

        signal.signal(signal.SIGTERM, end)
        while not request("POST", "Namespace", body={"metadata": {"name": "tools"}}):
            time.sleep(0.3)
        spec = {"selector": {"matchLabels": {"app": "shop"}}, "template": template()}
        request("POST", "Deployment", "tools", body={"metadata": {"name": "tools"}, "spec": spec})


class OnlyFeature(Operator):
    """Makes nothing while `spec.enabled` is off, and keeps what it has made."""

    def build(self):
        if self.shop["spec"]["enabled"]:
            super().build()


class Outside(Operator):
    """Keeps a line for each Shop in a server of the test's."""

    def tell(self, verb):
        with socket.create_connection(("127.0.0.1", int(os.environ["PORT"])), timeout=1) as server:
            server.sendall(f"{verb} {self.id}\n".encode())
            server.recv(1)

    def build(self):
        self.tell("add")

    def clean(self):
        try:
            self.tell("remove")
        except OSError:
            if OPTION == "careful":
                raise


class Picky(Operator):
    """Needs a kind of another project, and for a licensed Shop a user's Secret."""

    def build(self):
        spec = self.shop["spec"]
        if request("GET", "Gauge") is None:
            raise OSError("cannot list the kind Gauge")
        if spec.get("size") == "3x":
            raise OSError("the size 3x is no number")
        if spec.get("licensed"):
            if not self.get("Secret", "licence"):
                raise OSError("there is no licence")
            request("POST", "ClusterRole", body={"metadata": {"name": self.id}})
        super().build()

    def clean(self):
        request("DELETE", "ClusterRole", rest=f"/{self.id}")


def main():
    operator = globals()[sys.argv[1]]
    if operator is OwnsNamespace:
        operator.start()
    if operator is Streams:
        query = "?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
        try:
            request("GET", "Shop", rest=f"{query}&timeoutSeconds=1")
        except (OSError, ValueError) as error:
            print("the streaming list gave", error, flush=True)
    while True:
        try:
            for shop in request("GET", "Shop")["items"]:
                operator(shop).reconcile()
            if operator is TwoKinds:
                operator.serve_tills()
        except (OSError, LookupError, TypeError) as error:
            print("\x1b[31merror:\x1b[0m", error, flush=True)
        time.sleep(0.3)


main()
