"""What `check` found."""

import textwrap
from dataclasses import dataclass
from typing import Any

from mr_dask.errors import brief, printable
from mr_dask.run import markup
from mr_dask.run.summary import plural


@dataclass(frozen=True)
class Finding:
    """`step` is the one to mend, and `key` the smallest key that shows the fault.

    `evidence` has what was seen under each condition.
    """

    step: str
    key: Any
    problem: str
    evidence: tuple[tuple[str, str], ...]
    cause: str

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self.evidence) + 1
        rows = [f"  {label + ':':{width}} {seen}" for label, seen in self.evidence]
        rows += [f"  {line}" for line in textwrap.wrap(f"Likely cause: {self.cause}", 88)]
        return "\n".join([self.problem, *rows])


@dataclass(frozen=True, repr=False)
class Check:
    """It is true if it `passed`. `tried` names the conditions that the sample ran under."""

    name: str
    records: int
    whole: bool
    tried: tuple[str, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.passed

    def _headline(self) -> str:
        verdict = "passed" if self.passed else f"found {plural(len(self.findings), 'problem')}"
        records = ("" if self.whole else "a sample of ") + plural(self.records, "record")
        return f"{printable(self.name)}: the check {verdict} on {records}."

    def _footer(self) -> list[str]:
        return [f"Tried: {'; '.join(self.tried)}.", *self.notes]

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *map(str, self.findings), *self._footer()])

    def _repr_html_(self) -> str:
        headline = markup.tag("b", self._headline())
        findings = (
            markup.remark(
                markup.RED,
                markup.tag("b", finding.problem),
                markup.table([(a, markup.code(b)) for a, b in finding.evidence], "ll"),
                markup.div(f"Likely cause: {finding.cause}"),
            )
            for finding in self.findings
        )
        return markup.page(
            markup.remark(markup.GREEN, headline) if self.passed else headline,
            *findings,
            *(markup.div(line, style=markup.FAINT) for line in self._footer()),
        )


def shown(value: Any) -> str:
    """A key or a value. Bytes, which is all that Streaming has, are shown as the text they are."""
    return f"'{printable(value, 100)}'" if isinstance(value, bytes) else brief(value)


def listed(values: list[Any], most: int = 8) -> str:
    more = f", and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more if values else "nothing"
