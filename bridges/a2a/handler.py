"""A2A's methods, on the ledger. The SDK's own handler runs agents in memory; here the core runs them."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Callable
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext as Context
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from ledger import ENDED, Ledger

from tieline_protocol.kit import scaled

_AT_REST = (*ENDED, a2a.TASK_STATE_INPUT_REQUIRED)
_CANCEL_SECONDS = 15
_LONGEST_ID = 200
_PAGE_SIZE = 50


class Handler(RequestHandler):
    def __init__(
        self, ledger: Ledger, pass_on: Callable[[str, str], None], stop: Callable[[str, a2a.Task], None]
    ) -> None:
        self._ledger, self._pass_on, self._stop = ledger, pass_on, stop

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: Context) -> a2a.Task:
        task = self._accept(params, context)
        with self._ledger.watching(task.id) as changes:
            while task.status.state not in _AT_REST and not params.configuration.return_immediately:
                task = await changes.get()
        return apply_history_length(task, params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: Context
    ) -> AsyncGenerator[Event]:
        async for event in self._follow(self._accept(params, context)):
            yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: Context
    ) -> AsyncGenerator[Event]:
        if (task := self._own(context, params.id)).status.state in ENDED:
            raise errors.UnsupportedOperationError("The task has ended. Get it instead.")
        async for event in self._follow(task):
            yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: Context) -> a2a.Task:
        validate_history_length(params)
        return apply_history_length(self._own(context, params.id), params)

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: Context) -> a2a.Task:
        task = self._own(context, params.id)
        with self._ledger.watching(task.id) as changes, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(scaled(_CANCEL_SECONDS)):
                while task.status.state not in ENDED:
                    self._stop(_sender(context), task)  # Again on each change: its turn may just have begun.
                    task = await changes.get()
        if task.status.state != a2a.TASK_STATE_CANCELED:
            raise errors.TaskNotCancelableError("It has ended or not yet begun, or you are not the owner.")
        return task

    @validate_request_params
    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: Context) -> a2a.ListTasksResponse:
        validate_history_length(params)
        validate_page_size(size := params.page_size or _PAGE_SIZE)
        if not (token := params.page_token or "0").isdecimal() or len(token) > 9:
            raise errors.InvalidParamsError("That is not a page token.")
        found = [
            task
            for task in self._ledger.newest_first(_sender(context))
            if params.context_id in ("", task.context_id)
            and params.status in (a2a.TASK_STATE_UNSPECIFIED, task.status.state)
            and task.status.timestamp.ToNanoseconds() >= params.status_timestamp_after.ToNanoseconds()
        ]
        end = int(token) + size
        return a2a.ListTasksResponse(
            tasks=[apply_history_length(task, params) for task in found[int(token) : end]],
            next_page_token=str(end) if end < len(found) else "",
            page_size=size,
            total_size=len(found),
        )

    async def _no_push(self, params: Any, context: Context) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: Context) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")

    def _accept(self, params: a2a.SendMessageRequest, context: Context) -> a2a.Task:
        """Store the message and pass it on. One that is sent again gives the same task."""
        sender, message = _sender(context), params.message
        validate_history_length(params.configuration)
        if not all(part.HasField("text") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("Only text parts are taken.")
        if not text_of(message).strip():
            raise errors.InvalidParamsError("The message has no text.")
        if max(len(message.message_id), len(message.context_id)) > _LONGEST_ID:
            raise errors.InvalidParamsError(f"An id has at most {_LONGEST_ID} characters.")
        if task := self._ledger.with_message(sender, message.message_id):
            if message_in(task, message.message_id).parts != message.parts:
                raise errors.InvalidParamsError("That message id was already used for another message.")
            return task
        task = self._continued(context, message) if message.task_id else self._begun(sender, message)
        message.task_id, message.context_id, message.role = task.id, task.context_id, a2a.ROLE_USER
        task.history.append(message)
        self._ledger.save(sender, task, message.message_id)
        self._pass_on(sender, message.message_id)
        return task

    def _begun(self, sender: str, message: a2a.Message) -> a2a.Task:
        # A context runs one turn at a time, and only the running one can be answered or stopped.
        if running := self._ledger.open_in(sender, message.context_id):
            raise errors.UnsupportedOperationError(
                f"The task {running.id} is still open in that context. Answer it, cancel it or wait."
            )
        return a2a.Task(
            id=str(uuid.uuid4()),
            context_id=message.context_id or str(uuid.uuid4()),
            status=a2a.TaskStatus(state=a2a.TASK_STATE_SUBMITTED),
        )

    def _continued(self, context: Context, message: a2a.Message) -> a2a.Task:
        task = self._own(context, message.task_id)
        if message.context_id not in ("", task.context_id):
            raise errors.InvalidParamsError("The task belongs to another context.")
        if task.status.state != a2a.TASK_STATE_INPUT_REQUIRED:
            raise errors.UnsupportedOperationError("The task is not waiting for input.")
        task.status.CopyFrom(a2a.TaskStatus(state=a2a.TASK_STATE_WORKING))
        return task

    def _own(self, context: Context, task_id: str) -> a2a.Task:
        if (task := self._ledger.get(_sender(context), task_id)) is None:
            raise errors.TaskNotFoundError
        return task

    async def _follow(self, task: a2a.Task) -> AsyncGenerator[Event]:
        with self._ledger.watching(task.id) as changes:
            yield task
            while task.status.state not in _AT_REST:
                known, task = len(task.artifacts), await changes.get()
                about: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
                for artifact in task.artifacts[known:]:
                    yield a2a.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **about)
                yield a2a.TaskStatusUpdateEvent(status=task.status, **about)


def text_of(message: a2a.Message) -> str:
    return "\n\n".join(part.text for part in message.parts)


def message_in(task: a2a.Task, message_id: str) -> a2a.Message:
    return next(message for message in task.history if message.message_id == message_id)


def _sender(context: Context) -> str:
    return context.user.user_name
