"""Takes an answer to the address that its request named, or failing that to the owner."""

from typing import TYPE_CHECKING

from tieline.addresses import OWNER_NAMES, is_abroad
from tieline.conversations.conversation import Conversation
from tieline.conversations.prompt import is_silence
from tieline.crew.rooms import publish
from tieline.crew.runs import publish_id
from tieline.errors import Problem
from tieline.render import code
from tieline.store.inbox import NOBODY, Item

if TYPE_CHECKING:
    from tieline.crew.crew import Crew


def report(crew: Crew, conversation: Conversation, item: Item) -> None:
    address, answer, workflow = item.request.report_to, item.answer or "", conversation.workflow_name
    services, hops = conversation.services, item.request.hops + 1
    who = f"the workflow {code(workflow)}" if workflow else conversation.introduction
    if workflow and item.state == "stopped":
        services.owner.tell(f"⚠️ A run of {who} was cut short.\n\n{answer}")
    if not address or address == NOBODY or item.state != "done" or not answer or is_silence(answer):
        return
    receipt = publish_id(item) if workflow else None
    try:
        if address in OWNER_NAMES:
            text = f"{code(workflow) if workflow else who}:\n\n{answer}"
            if place := services.owner.place:
                services.outbox.say(place, text, publish_id=receipt)
            else:
                services.owner.tell(text)
        elif is_abroad(address) and crew.report_abroad:
            crew.report_abroad(conversation, item, address, answer)
        elif address.startswith("#"):
            crew.rooms.post(address, f"@{conversation.persona_name}", answer, hops=hops)
        elif address.startswith("@"):
            crew.mailbox.send(conversation, crew.mailbox.resolve(conversation, address), answer, hops=hops)
        else:
            publish(services, address, answer, receipt)
    except Problem as problem:
        services.owner.tell(f"⚠️ {problem} This is from {who}:\n\n{answer}")
        if workflow:
            crew.runs.refused.put(workflow, item.id)
