"""What a run says about itself: failed checks, grouped, with examples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from metered_fetch.errors import Refusal
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.secrets import mask

R = TypeVar("R", bound=Refusal)

EXAMPLES = 3
MOST_FINDINGS = 50
LONGEST_VALUE = 300


@dataclass
class Finding:
    check: str
    expected: str
    actual: str
    count: int = 0
    """How many URLs it concerns; 0 for a check on the run as a whole."""
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        urls = f" on {self.count:,} URL{'s' * (self.count != 1)}" if self.count else ""
        examples = f" (such as {', '.join(self.examples)})" if self.examples else ""
        return f"{self.check}{urls}: expected {self.expected}, got {self.actual}{examples}"


class Findings:
    """Gathers URLs' misses by check and expectation."""

    def __init__(self, misses: Iterable[tuple[str, Miss]] = ()) -> None:
        self._findings: dict[tuple[str, str], Finding] = {}
        self._actuals: dict[tuple[str, str], dict[str, None]] = {}
        for url, miss in misses:
            self.add(url, miss)

    def add(self, url: str, miss: Miss) -> None:
        self.merge([Finding(miss.check, miss.expected, miss.actual[:LONGEST_VALUE], 1, [url])])

    def merge(self, findings: Iterable[Finding]) -> None:
        for new in findings:
            key = new.check, new.expected
            finding = self._findings.setdefault(key, Finding(*key, new.actual))
            finding.count += new.count
            finding.examples = [*finding.examples, *new.examples][:EXAMPLES]
            if len(actuals := self._actuals.setdefault(key, {})) < EXAMPLES:
                actuals[new.actual] = None
                finding.actual = "; ".join(actuals)

    def sorted(self) -> list[Finding]:
        """Return the commonest first."""
        return sorted(self._findings.values(), key=lambda finding: -finding.count)[:MOST_FINDINGS]


@dataclass(frozen=True)
class Explanation:
    """Why a run or a job needs attention, and what to do, in parts that a page can lay out."""

    cause: str = ""
    findings: list[str] = field(default_factory=list)
    ways_out: list[str] = field(default_factory=list)
    """Advice that has no button or command."""
    remedies: list[Remedy] = field(default_factory=list)
    run_option: str = ""
    """Names the run in a remedy's command."""


def refusal_of(
    kind: type[R], cause: str, findings: Sequence[Finding], remedies: Sequence[Remedy], run_option: str
) -> R:
    """Return an error that has both the text of a refusal and its parts."""
    error = kind(refusal_text(cause, findings, remedies, run_option), findings)
    error.cause, error.remedies = f"{cause}.", list(remedies)
    return error


def explain(reason: str, error: BaseException, otherwise: Remedy, run_option: str) -> Explanation:
    """`otherwise` is the remedy for an error that names none. Only a finding's examples are left out."""
    if not (isinstance(error, Refusal) and error.cause):
        return Explanation(reason, remedies=[otherwise], run_option=run_option)
    findings = [mask(str(replace(finding, examples=[]))) for finding in error.findings]
    remedies = [otherwise if each is Remedy.RESUME else each for each in error.remedies]
    return Explanation(mask(error.cause), findings, list(map(mask, error.proposals)), remedies, run_option)


def explain_text(reason: str) -> Explanation:
    """Upgrade a failure of which an older release stored only the text, with a line for each remedy."""
    lines = reason.split("\n")
    remedies = {line: each for line in lines for each in Remedy if line.startswith(f"{each.when}: ")}
    cause = "\n".join(line for line in lines if line not in remedies)
    return Explanation(cause, remedies=list(remedies.values()) or [Remedy.FIX_CAUSE])


def refusal_text(cause: str, findings: Iterable[Finding], remedies: Iterable[Remedy], run_option: str) -> str:
    """Word a refusal: why, what was found, and the ways out. `run_option` names the run on the command line."""
    found = [f"  - {finding}" for finding in findings]
    return "\n".join(
        [cause + (":" if found else "."), *found, *(remedy.advice(run_option) for remedy in remedies)]
    )
