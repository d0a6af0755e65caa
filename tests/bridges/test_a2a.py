"""The A2A bridge behind a real gateway, called by the official client."""

import asyncio
import contextlib
import socket
import ssl
import uuid

import httpx
import pytest
import trustme
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from tests.support.bridge_process import BridgeProcess
from tests.support.puppets import PATIENCE

TOKENS = {"boss": "b" * 32, "ci": "c" * 32, "visitor": "v" * 32}


def settings():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    tokens = ", ".join(f"{name}:{token}" for name, token in TOKENS.items())
    return {"A2A_TOKENS": tokens, "A2A_OWNER_ID": "boss", "A2A_LISTEN": listen}


def request(text, wait=True, **fields):
    fields.setdefault("message_id", uuid.uuid4().hex)
    message = a2a.Message(role=a2a.ROLE_USER, parts=[a2a.Part(text=text)], **fields)
    configuration = a2a.SendMessageConfiguration(return_immediately=not wait)
    return a2a.SendMessageRequest(message=message, configuration=configuration)


async def send(client, text, **fields):
    [event] = [event async for event in client.send_message(request(text, **fields))]
    return event.task


async def settled(client, task):
    async with asyncio.timeout(PATIENCE):
        while task.status.state in (a2a.TASK_STATE_SUBMITTED, a2a.TASK_STATE_WORKING):
            await asyncio.sleep(0.02)
            task = await client.get_task(a2a.GetTaskRequest(id=task.id))
    return task


def answer_of(task):
    assert task.status.state == a2a.TASK_STATE_COMPLETED
    return task.artifacts[0].parts[0].text


async def client_of(gateway, name, streaming=False, binding="JSONRPC", scheme="http", verify=True):
    headers = {"Authorization": f"Bearer {TOKENS[name]}"}
    session = httpx.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False, verify=verify)
    config = ClientConfig(streaming=streaming, httpx_client=session, supported_protocol_bindings=[binding])
    return await create_client(f"{scheme}://{gateway.env['A2A_LISTEN']}", client_config=config)


@pytest.fixture
async def connect(gateway):
    gateway.env |= settings()
    async with contextlib.AsyncExitStack() as stack:

        async def connect(name, **options):
            return await stack.enter_async_context(await client_of(gateway, name, **options))

        yield connect


async def test_send_stream_question_and_cancel(gateway, agent, connect):
    gateway.start("a2a")
    boss = await connect("boss")
    first = await send(boss, "hello", message_id="m1")
    assert answer_of(first) == "echo: hello"
    assert await send(boss, "hello", message_id="m1") == first
    with pytest.raises(errors.InvalidParamsError):
        await send(boss, "something else", message_id="m1")
    with pytest.raises(errors.TaskNotCancelableError):
        await boss.cancel_task(a2a.CancelTaskRequest(id=first.id))

    for binding in ("JSONRPC", "HTTP+JSON"):
        streamer = await connect("boss", streaming=True, binding=binding)
        events = [each async for each in streamer.send_message(request("more", context_id=first.context_id))]
        kinds = [event.WhichOneof("payload") for event in events]
        assert (kinds[0], kinds[-2]) == ("task", "artifact_update")
        assert events[-2].artifact_update.artifact.parts[0].text == "echo: more"
        assert events[-1].status_update.status.state == a2a.TASK_STATE_COMPLETED
    assert len({turn.session for turn in agent.turns}) == 1
    assert len(agent.turns) == 3

    task = await send(boss, "hold on", wait=False)
    verdict = (turn := agent.held()).request_permission()
    task = await settled(boss, task)
    assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert "rm -rf build" in task.status.message.parts[0].text
    with pytest.raises(errors.UnsupportedOperationError):
        await send(boss, "yes", context_id=task.context_id)
    for beside_the_point in ("/status", "what?"):
        task = await send(boss, beside_the_point, task_id=task.id)
        assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    gateway.wait_until_answerable()
    task = await send(boss, "Allow", task_id=task.id, wait=False)
    assert verdict() == "allow"
    turn.end("Removed.")
    assert answer_of(await settled(boss, task)) == "Removed."

    task = await send(boss, "hold on", wait=False)
    assert (await boss.cancel_task(a2a.CancelTaskRequest(id=task.id))).status.state == a2a.TASK_STATE_CANCELED


async def test_the_artifact_has_all_of_a_long_answer_and_the_files(gateway, agent, connect):
    gateway.start("a2a")
    boss = await connect("boss")
    task = await send(boss, "hold on", wait=False)
    turn = agent.held()
    (gateway.work / "plot.png").write_bytes(b"\x89PNG")
    assert gateway.call("send", turn, address="here", file="plot.png")().ok
    assert gateway.call("send", turn, address="here", text="Nearly there.")().ok
    turn.end(answer := "\n\n".join(letter * 1_500_000 for letter in "xyz"))
    *words, file = (await settled(boss, task)).artifacts[0].parts
    assert "\n\n".join(part.text for part in words) == answer
    assert (file.filename, file.media_type, file.raw) == ("plot.png", "image/png", b"\x89PNG")

    with pytest.raises(errors.A2AError, match="413"):
        await send(boss, "a" * 4_000_000)
    upload = request("see this")
    upload.message.parts.add(raw=b"data", filename="a.bin")
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await anext(boss.send_message(upload))


async def test_tasks_survive_a_kill_and_are_their_senders_alone(gateway, agent, connect, tmp_path):
    gateway.write("personas/desk/PERSONA.md", f"---\ncwd: {tmp_path}\n---\nHelp.")
    gateway.write(
        "tieline.toml", '[channels.a2a]\nguests = "ci"\nguest_persona = "desk"\napprove_replies = false'
    )
    gateway.start("a2a")
    boss, ci, visitor = [await connect(name) for name in TOKENS]
    done, cut = await send(boss, "hello"), await send(boss, "hold on", wait=False)
    agent.held()
    gateway.kill()
    gateway.start("a2a")
    agent.held().end("Finished after all.")
    assert answer_of(await settled(boss, cut)) == "Finished after all."
    assert await boss.get_task(a2a.GetTaskRequest(id=done.id)) == done

    for call in (
        ci.get_task(a2a.GetTaskRequest(id=done.id)),
        ci.cancel_task(a2a.CancelTaskRequest(id=done.id)),
        send(ci, "yes", task_id=done.id),
    ):
        with pytest.raises(errors.TaskNotFoundError):
            await call
    theirs = await send(ci, "hello", context_id=done.context_id)
    assert "not your owner" in answer_of(theirs)
    assert agent.turns[-1].session != agent.turns[0].session
    assert [task.id for task in (await ci.list_tasks(a2a.ListTasksRequest())).tasks] == [theirs.id]
    assert (await send(visitor, "hello")).status.state == a2a.TASK_STATE_REJECTED


async def test_over_tls_only_the_card_needs_no_token(gateway, connect, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    gateway.env["A2A_CERT_FILE"] = str(tmp_path / "both.pem")
    gateway.start("a2a")
    assert answer_of(await send(await connect("boss", scheme="https", verify=trust), "hi")) == "echo: hi"
    with httpx.Client(base_url=f"https://{gateway.env['A2A_LISTEN']}", verify=trust, trust_env=False) as http:
        assert "bearer" in http.get("/.well-known/agent-card.json").json()["securitySchemes"]
        for value in ("", "Bearer", f"Bearer {'b' * 31}", f"Basic {TOKENS['boss']}"):
            assert http.get("/tasks", headers={"Authorization": value}).status_code == 401
    assert TOKENS["boss"] not in gateway.output


@pytest.mark.parametrize(
    ("change", "advice"),
    [({"A2A_LISTEN": "0.0.0.0:{}"}, "needs TLS"), ({"A2A_TOKENS": "boss:short"}, "16 characters")],
)
def test_an_unsafe_setting_is_refused_before_it_listens(tmp_path, change, advice):
    with socket.create_server(("127.0.0.1", 0)) as taken:  # So that not even a fault opens a port.
        env = settings() | {name: value.format(taken.getsockname()[1]) for name, value in change.items()}
        with BridgeProcess.bundled("a2a", tmp_path, env) as bridge:
            assert advice in bridge.event("health", state="failed")["detail"]
