"""What Prometheus can scrape, and the latest replies for the console to plot."""

import time
from collections import deque

import prometheus_client as prometheus

from inhouse.serving.chat import Usage

SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self.recent = deque[tuple[float, Usage]](maxlen=1000)
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter("inhouse_requests", "Requests.", ["route", "status"], registry=registry)
        self.active = prometheus.Gauge("inhouse_requests_active", "Running or waiting.", registry=registry)
        self.tokens = prometheus.Counter("inhouse_tokens", "Tokens of finished replies.", ["kind"], registry=registry)
        self.first_token = prometheus.Histogram(
            "inhouse_first_output_seconds", "Until the first text, or the call.", buckets=SECONDS, registry=registry
        )
        self.seconds = prometheus.Histogram(
            "inhouse_reply_seconds", "Until the reply's end.", buckets=SECONDS, registry=registry
        )

    def count(self, usage: Usage) -> None:
        self.recent.append((time.time(), usage))
        for kind, count in (("cached", usage.cached), ("new", usage.new), ("generated", usage.generated)):
            self.tokens.labels(kind).inc(count)
