"""No agent gives itself more power. What a crew's files gain while a turn runs waits for the owner's word.

Nothing records who wrote a file, so the files are reviewed as each turn begins and ends.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import json, structs

from tieline.channels import verdicts
from tieline.channels.trust import digest
from tieline.conversations.directory import Directory
from tieline.conversations.offers import Offer, Option
from tieline.crew.taints import DefinitionTaints, InheritanceTaints
from tieline.errors import Problem
from tieline.personas import MAIN, POWER_FIELDS, SAFEST_VALUES, Powers
from tieline.render import code, fence
from tieline.store.facts import Facts

if TYPE_CHECKING:
    from tieline.crew.workflow import Workflow

_APPROVE_ACTION = "approve for the crew"


class _Held(NamedTuple):
    terms: str
    """What approval would make count."""
    is_shown: bool
    summary: str = ""
    """The settings that the prompt shows, without a workflow's task."""


class Vetting:
    """A key is `personas NAME` or `workflows NAME`."""

    def __init__(self, directory: Directory, is_suspect: Callable[[], bool], changed: Callable[[], None]):
        self._directory, self._services = directory, directory.services
        self._is_suspect, self._changed = is_suspect, changed
        self._vetted = Facts(self._services.db, "vetted", str)
        self._held = Facts(self._services.db, "held", _Held)
        self._baselines = Facts(self._services.db, "persona baselines", Powers)
        """By name: the restrictions that a persona with no approved version is compared with."""
        self._taints = DefinitionTaints(self._services.db, is_suspect)
        self.inherited = InheritanceTaints(self._services.db, is_suspect)
        self.has_news = False
        """Set when it meets terms that it had not vetted, or has an approval to revoke after the turns."""
        self._services.offers.actions[_APPROVE_ACTION] = self._chosen

    def powers(self, name: str, wanted: Powers) -> Powers:
        key, terms = f"personas {name}", json.encode(wanted).decode()
        baseline = None
        if (old := self._get_approved_powers(name)) is None:
            baseline = self._build_baseline(name)
            old = structs.replace(
                baseline,
                cwd=baseline.cwd or wanted.project or (self._get_approved_powers(MAIN) or Powers()).cwd,
                approvals=baseline.approvals or (wanted.approvals and "ask"),
            )
        gains = {
            field: value
            for field in POWER_FIELDS
            if (value := getattr(wanted, field)) not in (getattr(old, field), SAFEST_VALUES.get(field, ...))
        }
        lines = [
            f"{field}: {self._format_power(field, value)} "
            f"(was {self._format_power(field, getattr(old, field))})"
            for field, value in gains.items()
        ]
        if self._passes(key, terms, "\n".join(lines)):
            if baseline:
                self._baselines.remove(name)
            return wanted
        if baseline and baseline != (self._baselines.get(name) or Powers()):
            self._baselines.put(name, baseline)
        return structs.replace(wanted, **{field: getattr(old, field) for field in gains})

    def allows(self, workflow: Workflow) -> bool:
        """Any change counts: a task is a prompt with the owner's authority."""
        text = (
            f"persona: {workflow.persona}\ntriggers: {', '.join(workflow.triggers) or 'by hand'}\n"
            f"report_to: {workflow.report_to}\ntimeout: {workflow.timeout:g}s\n"
            f"inputs: {json.encode(workflow.inputs).decode()}\n\n{workflow.task}"
        )
        return self._passes(f"workflows {workflow.name}", digest(text), text)

    def is_held(self, key: str) -> bool:
        return self._held.get(key) is not None

    def is_approved(self, key: str) -> bool:
        """Whether some version is approved, even if its file is now invalid or missing."""
        return self._vetted.get(key) is not None

    def approve(self, key: str, origin: str) -> None:
        """`origin` completes "approved ..." in the prompts that are still open."""
        if (held := self._held.get(key)) is None:
            raise Problem(f"Nothing about {key.partition(' ')[2]} awaits your approval.")
        self._vetted.put(key, held.terms)
        self._held.remove(key)
        kind, _, name = key.partition(" ")
        if kind == "personas":
            self._baselines.remove(name)
            self.inherited.accept_files(self._get_files(key))
        for offer in self._find_prompts(key):
            verdict = verdicts.format_approval(_format_subject(key), origin)
            verdicts.close_prompt(self._services, offer, verdict, held.summary)
        self._changed()

    def record_invalid(self, key: str, paths: Iterable[Path]) -> None:
        """`paths` are the files that the definition is read from."""
        self._taints.record_invalid(key, paths, was_held=self.is_held(key))
        self._withdraw_change(key, verdicts.UNUSABLE)

    def keep_only(self, keys: Collection[str], *, is_turn_running: bool) -> None:
        """Revoke the approval of each definition that is not in `keys`. A persona's restrictions are kept.

        While `is_turn_running` the approval stays, so that restoring the file needs no review.
        """
        approved = self._vetted.all()
        for key in {*approved, *self._held.all(), *self._taints.states}.difference(keys):
            self._taints.record_missing(key)
            self._withdraw_change(key, verdicts.REMOVED)
            if key not in approved:
                continue
            if is_turn_running:
                self.has_news = True
                continue
            kind, _, name = key.partition(" ")
            if kind == "personas" and (powers := self._get_approved_powers(name)):
                cwd = powers.cwd if self._taints.is_tainted(key) else None
                if (baseline := _merge_restrictions([powers], cwd)) != Powers():
                    self._baselines.put(name, baseline)
            self._vetted.remove(key)

    def _format_power(self, field: str, value: object) -> str:
        """Format `value` or, if it is None, the value from `tieline.toml` that applies."""
        config = self._services.config
        if value is None:
            value = str(config.cwd) if field == "cwd" else getattr(config.settings, field, None)
        return "not set" if value is None else json.encode(value).decode()

    def _get_approved_powers(self, name: str) -> Powers | None:
        if terms := self._vetted.get(f"personas {name}"):
            return json.decode(terms, type=Powers)
        return Powers() if name == MAIN else None

    def _build_baseline(self, name: str) -> Powers:
        """The restrictions of `main`, of an earlier persona of this name, and of any just removed."""
        others = set(self._services.personas.names()) - {MAIN}
        predecessors = [
            json.decode(terms, type=Powers)
            for key, terms in self._vetted.all().items()
            if key.startswith("personas ") and key.partition(" ")[2] not in others
        ]
        stored = self._baselines.get(name) or Powers()
        return _merge_restrictions([stored, *predecessors], stored.cwd)

    def _get_files(self, key: str) -> Sequence[Path]:
        """The files that a persona is made of, its own last. Empty for a workflow."""
        kind, _, name = key.partition(" ")
        roster = self._services.personas.roster() if kind == "personas" else None
        return roster.get_files(name) if roster else ()

    def _needs_approval(self, key: str) -> bool:
        return (
            self._taints.is_tainted(key)
            or self._is_suspect()
            or self.inherited.is_any_tainted(self._get_files(key)[:-1])
        )

    def _passes(self, key: str, terms: str, gains: str) -> bool:
        held, is_vetted = self._held.get(key), self._vetted.get(key) == terms
        self.has_news |= not is_vetted
        is_allowed = is_vetted or not gains or not (held or self._needs_approval(key))
        self._taints.set_state(key, None)
        if is_allowed:
            if not is_vetted:
                self._vetted.put(key, terms)
            if held:
                self._withdraw_change(key, verdicts.REVERTED)
            return True
        if held and held.terms != terms:
            self._withdraw_change(key, verdicts.SUPERSEDED)
        if not (held and held.terms == terms and held.is_shown):
            summary = gains.partition("\n\n")[0]
            if held != (new := _Held(terms, self._show(key, terms, gains), summary)):
                self._held.put(key, new)
        return False

    def _withdraw_change(self, key: str, verdict_template: str) -> None:
        if self.is_held(key):
            self._held.remove(key)
            verdict = verdict_template.format(subject=_format_subject(key))
            for offer in self._find_prompts(key):
                verdicts.close_prompt(self._services, offer, verdict)

    def _find_prompts(self, key: str) -> list[Offer]:
        offers, action = self._services.offers, [_APPROVE_ACTION, key]
        conversation_ids = {each for each, option in offers.options() if list(option.action[:2]) == action}
        return [
            offer
            for conversation in filter(None, map(self._directory.get, conversation_ids))
            for offer in offers.pending(conversation.place)
            if list(offer.options[0].action[:2]) == action
        ]

    def _show(self, key: str, terms: str, gains: str) -> bool:
        if (place := self._services.owner.place) is None:
            return False
        kind, _, name = key.partition(" ")
        text = (
            f"The {kind.removesuffix('s')} {code(name)} was written or changed while an agent was at work. "
            f"This counts only once you approve it:\n\n{fence(gains)}"
        )
        options = [Option("Approve", action=[_APPROVE_ACTION, key, digest(terms)]), Option("Not now")]
        self._services.offers.make(place, self._directory.open(place).id, text, options, lasting=True)
        return True

    def _chosen(self, key: str, seal: str) -> None:
        self._changed()
        if (held := self._held.get(key)) and digest(held.terms) == seal:
            self.approve(key, verdicts.OTHER_PROMPT)
        else:
            self._services.owner.tell(
                f"Since that question, {_format_subject(key)} was changed again, removed or settled, "
                "so nothing was approved."
            )


def _format_subject(key: str) -> str:
    kind, _, name = key.partition(" ")
    return f"the {kind.removesuffix('s')} {code(name)}"


def _merge_restrictions(sources: Collection[Powers], cwd: str | None) -> Powers:
    """Powers that grant nothing, and are at least as strict as each of `sources`."""
    return Powers(
        cwd=cwd,
        approvals="ask" if any(each.approvals in ("ask", "edits") for each in sources) else None,
        tools="none" if any(each.tools == "none" for each in sources) else None,
    )
