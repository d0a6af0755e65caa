import pytest

from tests.fakes.telegram import FakeTelegram
from tieline.channels import folder as folders
from tieline.channels.trial import Trial
from tieline.home import Home


@pytest.fixture
def telegram():
    with FakeTelegram() as telegram:
        yield telegram


def trial_of(tmp_path, env):
    return Trial(folders.load(folders.BUNDLED / "telegram", env), Home(tmp_path), env)


async def test_a_trial_sees_messages_and_leaves_them_with_the_platform(tmp_path, telegram):
    telegram.say("hello")
    for _ in range(2):
        async with trial_of(tmp_path, telegram.env()) as trial:
            assert await trial.until_settled(45)
            assert await trial.until(lambda: trial.messages, 45)
        assert [message.text for message in trial.messages] == ["hello"]
        assert trial.state == "running" and trial.is_owner(trial.messages[0].sender)
    assert [path.name for path in (tmp_path / "data").rglob("*")] == ["telegram"]


async def test_a_trial_reports_bad_credentials(tmp_path, telegram):
    async with trial_of(tmp_path, telegram.env() | {"TELEGRAM_BOT_TOKEN": "1:wrong"}) as trial:
        assert not await trial.until_settled(45)
    assert trial.state == "failed" and "token" in trial.detail.lower()
