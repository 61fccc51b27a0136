"""The columns of `auto`, read as any other field is."""

from __future__ import annotations

from collections.abc import Iterable

from metered_fetch.job.auto import AutoField
from metered_fetch.parsing.auto.article import Article, load_extractor
from metered_fetch.parsing.auto.claims import Clue, Doubt
from metered_fetch.parsing.auto.product import Product
from metered_fetch.parsing.field import FieldReader, Found, Problem
from metered_fetch.parsing.page import Scope


class AutoReader(FieldReader):
    def __init__(self, name: str, spec: AutoField) -> None:
        super().__init__(name, spec)
        self._kind = spec.kind
        if spec.kind == "article":
            load_extractor()

    def read(self, scope: Scope) -> Found:
        """Return the first clue that converts to the column's type."""
        problems: tuple[Problem, ...] = ()
        for clue in self._clues(scope):
            if isinstance(clue.value, Doubt):
                found = Found(None, (Problem(self.name, clue.value.raw, clue.value.why),))
            else:
                found = self.converted([clue.value], scope.page)
            if found.value is not None:
                return Found(found.value, source=clue.source)
            problems = problems or found.problems
        return Found(None, problems)

    def _clues(self, scope: Scope) -> Iterable[Clue]:
        if scope.page.kind != "html":
            return ()
        if (subject := scope.page.auto) is None:
            subject = scope.page.auto = (Product if self._kind == "product" else Article)(scope.page)
        return getattr(subject, self.name)() if subject.is_present else ()
