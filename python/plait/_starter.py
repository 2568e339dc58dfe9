"""Starts requests that may have to wait long for their model's turn, or for a download."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

_MAX_THREADS = 256


class Starter:
    """Unlike a ThreadPoolExecutor's, its threads do not hold up the interpreter's exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: deque[tuple[Future[None], Callable[[], None]]] = deque()
        self._threads = 0

    def submit(self, start: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        with self._lock:
            self._jobs.append((future, start))
            if self._threads < _MAX_THREADS:
                threading.Thread(target=self._serve, name="plait-start", daemon=True).start()
                self._threads += 1
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._threads -= 1
                    return
                future, start = self._jobs.popleft()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(start())
            except BaseException as error:
                future.set_exception(error)
