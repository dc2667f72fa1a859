"""The time and the peak memory of a piece of work."""

import threading
import time

import psutil


class Meter:
    """Measures its block: `cpu` and `wall` seconds, and the `peak` gigabytes in memory.

    Time and memory include child processes. Memory is polled, and shared pages count in each
    process.
    """

    def __enter__(self):
        self._process, self._done = psutil.Process(), threading.Event()
        self._poller = threading.Thread(target=self._poll)
        self.peak, self.cpu, self.wall = 0.0, -self._cpu(), -time.perf_counter()
        self._poller.start()
        return self

    def __exit__(self, *exception):
        self.wall += time.perf_counter()
        self._done.set()
        self._poller.join()
        self.cpu += self._cpu()

    def _cpu(self):
        times = self._process.cpu_times()
        return time.process_time() + times.children_user + times.children_system

    def _poll(self):
        while True:
            self.peak = max(self.peak, sum(map(_resident, self._family())) / 1e9)
            if self._done.wait(0.03):
                break
        self.cpu -= time.thread_time()

    def _family(self):
        return [self._process, *self._process.children()]


def _resident(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0
