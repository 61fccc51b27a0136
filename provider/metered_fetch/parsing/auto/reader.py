"""The columns of `auto`, read as any other field is."""

from __future__ import annotations

from collections.abc import Iterable

from metered_fetch.job.auto import AutoField, AutoKind
from metered_fetch.parsing.auto.article import Article, load_extractor
from metered_fetch.parsing.auto.claims import Clue, Doubt
from metered_fetch.parsing.auto.product import Product
from metered_fetch.parsing.field import FieldReader, Found, Problem
from metered_fetch.parsing.page import Page, Scope


class Subjects:
    """Keeps the last page's product or article, since each of its columns asks for it."""

    def __init__(self) -> None:
        self._last: tuple[Page, Product | Article] | None = None

    def of(self, page: Page, kind: AutoKind) -> Product | Article:
        if self._last is None or self._last[0] is not page:
            self._last = page, Product(page) if kind == "product" else Article(page)
        return self._last[1]


class AutoReader(FieldReader):
    def __init__(self, name: str, spec: AutoField, subjects: Subjects) -> None:
        super().__init__(name, spec)
        self._kind, self._subjects = spec.kind, subjects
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
        subject = self._subjects.of(scope.page, self._kind)
        return getattr(subject, self.name)() if subject.is_present else ()
