"""An event loop whose clock jumps to the next timer, so that whole calls run quickly and deterministically."""

import asyncio
import selectors


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._now = 1000.0
        super().__init__(_VirtualTimeSelector(self))

    def time(self):
        return self._now

    def run_in_executor(self, executor, function, *args):
        """Run `function` to completion at once, since the virtual clock would otherwise advance while it runs."""
        future = self.create_future()
        try:
            future.set_result(executor.submit(function, *args).result() if executor else function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


class _VirtualTimeSelector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: the loop has no timer and no ready callback"
        self._loop._now += timeout + 1e-7
        return []
