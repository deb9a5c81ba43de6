"""Sweeps that wait for others. The parents' items, one sweep after another, form a single numbered list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core.lifecycle.states import NOT_DONE, UNFINISHED, Cause, ItemState, SweepState


@dataclass(frozen=True, kw_only=True)
class Parent:
    id: int
    name: str
    has_ended: bool
    is_changing: bool  # an update of it is only partly applied, or it is about to be refreshed
    total: int
    counts: Mapping[ItemState, int]  # without the items that were dropped undone
    offset: int  # the place of its first item in the list

    @property
    def lost(self) -> int:
        """How many items have ended without being done."""
        return sum(self.counts[state] for state in NOT_DONE)

    def indexes_for(self, children: range, share: int) -> range:
        """Return the indexes of this parent's items that belong to these children, at `share` items each."""
        first, stop = (end * share - self.offset for end in (children.start, children.stop))
        return range(max(0, first), min(self.total, stop))


def blocking_states(*, allow_partial: bool) -> tuple[ItemState, ...]:
    """A parent item in one of these states holds its child item back."""
    return UNFINISHED if allow_partial else (*UNFINISHED, *NOT_DONE)


def to_look_at(
    parents: Sequence[Parent], blocking: Sequence[ItemState], *, has_shares: bool
) -> list[Parent] | None:
    """Return the parents that hold some of the child's items back, or None if every item must wait."""
    behind = [parent for parent in parents if any(parent.counts[state] for state in blocking)]
    return None if (behind and not has_shares) or any(parent.is_changing for parent in parents) else behind


def group_key(params: Mapping[str, str], columns: Sequence[str]) -> tuple[str, ...]:
    """Names ignore case. An update of the parent may have taken a column away, which is then empty."""
    if not all(column in params for column in columns):
        lowered = {name.lower(): text for name, text in params.items()}
        return tuple(lowered.get(column.lower(), "") for column in columns)
    return tuple(params[column] for column in columns)


class Stage(NamedTuple):
    """A sweep of a pipeline that is being refreshed."""

    state: SweepState
    cause: Cause | None
    is_to_be_refreshed: bool
    may_be_partial: bool  # the sweeps that come after it go on without its failed items

    @property
    def is_at_work(self) -> bool:
        return (
            not self.state.is_final and self.state is not SweepState.HALTED and self.cause is not Cause.PERSON
        )

    @property
    def is_in_the_way(self) -> bool:
        is_enough = self.state is SweepState.DONE or (self.state.is_final and self.may_be_partial)
        return not (is_enough or self.is_at_work or self.is_to_be_refreshed)


def may_refresh(own: Stage, upstream: Sequence[Stage]) -> bool | None:
    """Return None while that is still open.

    A stage waits for those before it, since their new results may be the same and leave it current.
    """
    if any(stage.is_in_the_way for stage in upstream):
        return False
    if own.is_at_work or any(stage.is_to_be_refreshed or stage.is_at_work for stage in upstream):
        return None
    return own.state.is_final


def lacking_states(*, allow_partial: bool) -> tuple[ItemState, ...]:
    """A pipeline drops the items whose parent item is in one of these states."""
    return NOT_DONE if allow_partial else ()
