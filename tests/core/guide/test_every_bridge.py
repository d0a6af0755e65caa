from tests.support.bridge_roll import each_bridge, fake_of
from tieline.channels import folder as folders
from tieline.gateway import Gateway
from tieline.home import Home
from tieline.settings import read_env_file
from tieline.verbs.dispatch import perform


@each_bridge()
async def test_the_code_finds_the_owner(name, tmp_path):
    home, owner_env = Home(tmp_path), folders.load(folders.BUNDLED / name, {}).manifest.owner_env
    with fake_of(name)() as platform:
        values = platform.env() | {owner_env: ""}
        given = [f"{variable}={value}" for variable, value in values.items()]
        async with Gateway(home, serving=False) as gateway:
            news = await perform(gateway, None, "setup_connect", {"name": name, "values": given})
            assert news.data == "code", news.text
            platform.say(news.text, mention="private" in platform.lacks)
            news = await perform(gateway, None, "setup_wait", {"name": name})
            assert news.data == "saved", news.text
        assert read_env_file(home)[owner_env].lower() == platform.owner.lower()
        assert platform.posts_with("Paired")
