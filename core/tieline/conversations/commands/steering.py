"""Commands on the running turn and on what waits behind it."""

from tieline.conversations.commands.call import Call, Mistake, Then
from tieline.conversations.transcript import count, listed

_MOST_LISTED = 20


async def stop(call: Call) -> str | None:
    conversation = call.conversation
    if not conversation.stop():
        return "Nothing is running."
    if conversation.queue:
        return f"{count(len(conversation.queue), 'message')} waiting will still run. /queue lists and drops."
    return None if conversation.turn else "⏹ Stopping."  # A turn says so itself.


async def steer(call: Call) -> Then | None:
    if not call.argument:
        raise Mistake("Say where to: `/steer use the staging database`.")
    if await call.conversation.redirect(call.argument):
        call.conversation.finish(call.item, "merged", "↪ Passed to the running turn.")
        return None
    return Then(call.argument)


async def queue(call: Call) -> str:
    conversation = call.conversation
    waiting = list(conversation.queue)
    match call.argument.lower().split():
        case []:
            lines = [
                f"{number}. {listed(item.request.text)}"
                for number, item in enumerate(waiting[:_MOST_LISTED], 1)
            ]
            ending = (
                f"{count(len(waiting), 'message')} waiting. `/queue drop N` drops one, `/queue clear` all."
            )
            return "\n".join([*lines, "", ending]) if waiting else "Nothing is waiting."
        case ["clear"]:
            dropped = waiting
        case ["drop", *numbers] if numbers and set(numbers) <= {str(n + 1) for n in range(len(waiting))}:
            dropped = [waiting[int(number) - 1] for number in set(numbers)]
        case _:
            raise Mistake("Use `/queue`, `/queue clear`, or `/queue drop N` with a number from the list.")
    for item in dropped:
        conversation.queue.remove(item)
        conversation.finish(item, "stopped")
    return f"Dropped {count(len(dropped), 'message')}."


async def pending(call: Call) -> str | None:
    offers = call.services.offers
    if not (waiting := offers.pending(call.conversation.place)):
        return "No offer is open here."
    offers.show(waiting[0], call.item.request.msg_id)
    return None
