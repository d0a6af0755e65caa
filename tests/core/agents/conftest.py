import logging

import pytest

from tests.fakes.agents.rig import Rig


@pytest.fixture
async def rig(tmp_path, caplog):
    rig = Rig(tmp_path)
    yield rig
    await rig.pool.close()
    assert rig.pool.processes() == {}
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
