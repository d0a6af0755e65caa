"""Running a helper program, such as git, for its output."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from tieline.child import Child
from tieline.errors import Problem
from tieline.render import code, fence
from tieline_protocol.framing import MAX_LINE


async def output_of(command: Sequence[str], *, cwd: Path, env: Mapping[str, str], seconds: float = 60) -> str:
    try:
        child = await Child.start(command, cwd=cwd, env=env)
    except OSError as error:
        raise Problem(f"Cannot run {code(command[0])}: {error.strerror}.") from None
    try:
        child.close()
        async with asyncio.timeout(seconds):
            try:
                await child.stdout.readexactly(MAX_LINE)
                raise Problem(f"{code(command[0])} printed more than 16 MiB.")
            except asyncio.IncompleteReadError as ending:
                output = ending.partial
            await child.wait()
    except TimeoutError:
        raise Problem(f"{code(command[0])} took more than {seconds:g} seconds.") from None
    finally:
        child.abort()
    if child.status:
        raise Problem(f"{code(command[0])} failed.\n\n{fence(child.obituary())}")
    return output.decode(errors="replace").strip()
