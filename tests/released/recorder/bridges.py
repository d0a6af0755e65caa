"""Runs each released bridge against its fake, and dumps the files that it leaves in its data directory."""

from tests.released import histories
from tests.released.nats_server import FakeNatsServer
from tests.released.recorder.dump import dump_files, format_json


def record_bridge(harness):
    if harness.name == "a2a":
        return {"task_id": histories.play_a2a_history(harness)}
    if harness.name == "nats":
        with FakeNatsServer() as server:
            return histories.play_nats_history(harness, server)
    with harness.create_platform() as platform:
        return {"ids": histories.play_platform_history(harness, platform)[2]}


def record_bridges(root, output_directory, checkout):
    output_directory.mkdir(exist_ok=True)
    for manifest in sorted(checkout.glob("bridges/*/channel.json")):
        name = manifest.parent.name
        harness = histories.BridgeHarness(
            name, root / name, checkout / "bridges", checkout / ".venv/bin/python"
        )
        recording = record_bridge(harness) | {"files": dump_files(harness.data, harness.data.glob("**"))}
        (output_directory / f"{name}.json").write_text(format_json(recording))
