"""Prometheus metrics. With several workers they are summed through files, as `prometheus_client` provides."""

import os
from time import perf_counter

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5  # seconds


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        own = None if "PROMETHEUS_MULTIPROC_DIR" in os.environ else self.registry
        if own is None:
            MultiProcessCollector(self.registry)
        self.seconds = Histogram(
            "penchant_request_seconds", "The time to answer.", ["route", "status"], buckets=BUCKETS, registry=own
        )
        self.stale = Gauge(
            "penchant_model_stale", "1 if a newer file cannot be served.", multiprocess_mode="mostrecent", registry=own
        )

    def text(self, is_stale: bool) -> bytes:
        self.stale.set(is_stale)
        return generate_latest(self.registry)


class TimingMiddleware:
    """Times each request by its route, and not by its path, so that no request can add a label."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, watched)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.seconds.labels(route, status).observe(perf_counter() - started)
