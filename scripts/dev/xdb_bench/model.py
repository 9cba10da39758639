"""What a workload is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from .lab import Lab
from .process import Failure

# As a target's reference: whichever of the workload's contenders took the least time.
FASTEST = "the fastest"


@dataclass(frozen=True)
class Contender:
    name: str
    # For bash. The whole of it is timed.
    command: str
    # Gets the standard output, and raises Failure if the work was not done right.
    check: Callable[[str], None]
    prepare: Callable[[], object] = lambda: None
    # A slow peer that no target refers to. It runs only with --all.
    optional: bool = False
    # A run that fails with this in its message is void, and is made again.
    known_race: str | None = None
    # Its output is the figure, in place of the time that it ran.
    prints_its_seconds: bool = False


@dataclass(frozen=True)
class Target:
    """The subject's figure may be at most `limit` times the reference's, or `limit` itself if there is no reference."""

    subject: str
    limit: float
    reference: str = ""
    figure: Literal["wall", "megabytes"] = "wall"


@dataclass(frozen=True)
class Workload:
    name: str
    # Its first sentence is the title.
    description: str
    contenders: Callable[[Lab], Sequence[Contender]]
    targets: Sequence[Target]
    optional: bool = False

    @property
    def title(self) -> str:
        return self.description.partition(". ")[0]


def expect(found: object, expected: object) -> None:
    if found != expected:
        raise Failure(f"wrong result: {found!r:.200}, where {expected!r:.200} was expected")
