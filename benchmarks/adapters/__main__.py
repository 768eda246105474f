"""CPU time and added delay of the hosted speech adapters, against fake servers: python -m benchmarks.adapters"""

import asyncio

from uvicorn import Config

from benchmarks.adapters import stt, tts

with asyncio.Runner(loop_factory=Config("").get_loop_factory()) as runner:  # the event loop that the server uses
    runner.run(stt.main())
    print()
    runner.run(tts.main())
