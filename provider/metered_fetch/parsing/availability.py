"""Whether a product can be had now, from schema.org's names for it or a shop's own words.

No library or CLDR table holds these wordings.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache

from metered_fetch.parsing.words import Phrases, words

_PREFIX = re.compile(
    r"^\s*(?:(?:https?:)?/*(?:www\.)?schema\.org/+|schema:)#?(?:ItemAvailability[/#.])?", re.I
)
_LONGEST = 300

_IN_STOCK = """
in stock, instock, available, limited availability, online only, in store only, low stock, limited stock, few left,
left in stock, low in stock, low on stock, almost sold out, nearly sold out, almost gone, ready to ship, on hand,
auf lager, lagernd, vorrätig, lieferbar, verfügbar, am lager, an lager, versandfertig, fast ausverkauft,
en stock, disponible, disponibles, en existencia, hay existencias, últimas unidades, em estoque, em stock, disponível,
disponibile, disponibili, in magazzino, op voorraad, leverbaar, beschikbaar, i lager, på lager, varastossa, saatavilla,
dostępny, dostępna, dostępne, w magazynie, na stanie, skladem, skladom, na sklade, raktáron, készleten, în stoc,
na zalihi, na zalogi, na stanju, stokta, mevcut, διαθέσιμο, σε απόθεμα, в наличии, на складе, в наявності, в наличност,
наличен, tersedia, còn hàng, 在庫あり, 在庫有り, 在庫わずか, 残りわずか, 有货, 现货, 有貨, 現貨, 有庫存, 有库存, 재고 있음,
มีสินค้า, พร้อมส่ง, متوفر, موجود, במלאי, स्टॉक में, उपलब्ध
"""
_NOT_IN_STOCK = """
out of stock, sold out, unavailable, discontinued, no stock, oos, pre order, pre sale, back order, back ordered,
coming soon, available soon, available for pre order, available to pre order, available on back order, in stock soon,
back in stock soon, awaiting stock, ausverkauft, vergriffen, vorbestellung, vorbestellbar, bald verfügbar,
bald wieder verfügbar, in kürze lieferbar, rupture de stock, en rupture, épuisé, épuisée, indisponible, précommande,
bientôt disponible, agotado, agotada, sin stock, sin existencias, fuera de stock, esgotado, esgotada, indisponível,
sem estoque, fora de estoque, sem stock, esaurito, esaurita, uitverkocht, slutsåld, slut i lager, udsolgt, utsolgt,
loppuunmyyty, loppu varastosta, niedostępny, niedostępna, niedostępne, wyprzedane, brak,
brak w magazynie, brak na stanie, vyprodáno, vypredané,
nedostupné, elfogyott, stoc epuizat, indisponibil, rasprodano, tükendi, εξαντλήθηκε, εξαντλημένο, распродано,
закончился, отсутствует, под заказ, предзаказ, відсутній, изчерпан, habis, hết hàng, 在庫なし, 在庫切れ, 在庫無し,
在庫がありません, 売り切れ, 売切れ, 品切れ, 完売, 缺货, 无货, 售罄, 缺貨, 售完, 没有货, 沒有貨, 无现货, 無現貨, 품절,
재고 없음, สินค้าหมด, ไม่มีสินค้า, نفذت الكمية, نفدت الكمية, ناموجود, אזל, אזל מהמלאי, אזל במלאי, חסר במלאי
"""
_NEGATIONS = """
not, no, isn't, never, nicht, kein, non, pas, plus, não, niet, ej, inte, ikke, ei, nie, není, nincs, nem, nu, nije,
nema, ni, yok, değil, μη, δεν, нет, не, немає, няма, tidak, không, غير, لا, نیست, לא, नहीं
"""
# "Email me when available" and "available from May" say nothing good of today.
_CONDITIONS = """
when, if, once, until, notify, alert, email, check, soon, from, again, expected, will, order, request, call, sobald, wenn,
ab, wieder, voraussichtlich, demnächst, quand, dès, partir, commande, cuando, próximamente, pronto, pedido, quando,
breve, binnenkort, vanaf, weer, wkrótce, скоро, будет
"""
_COUNT = re.compile(
    r"(?:only |just |nur noch |noch |plus que |quedan )(\d+)\b|(\d+) (?:\w+ )?(?:left|remaining)\b"
)
_NONE_LEFT = re.compile(r"(?<![\d.,])0 (?:\w+ )?(?:in stock|available|left)|^[^\d]*[:(] ?0 ?[^\W\d]*\)?$")


def without_vocabulary(text: str) -> str:
    """`InStock` from any of the ways to write `https://schema.org/InStock`."""
    return _PREFIX.sub("", text)


def read_availability(text: str) -> bool | None:
    """True if it is in stock, False if it is not (a pre-order is not), and None if the text does not say."""
    return None if len(text) > _LONGEST else _read(text)


@lru_cache(maxsize=4096)
def _read(text: str) -> bool | None:
    text = without_vocabulary(text).lower()
    stock, negations, conditions = _phrases()
    said = words(text)
    found = list(stock.find(said))
    if not (count := _COUNT.search(text)) and not found:
        return None
    answers = {answer for _, _, meanings in found for answer in meanings}
    # "Out of stock. Email me when available" holds a wording of each kind.
    taken = {index for start, end, _ in found for index in range(start, end)}
    rest = ["|" if index in taken else word for index, word in enumerate(said)]
    is_conditional = any(conditions.find(rest))
    negated = [(start, end) for start, end, _ in negations.find(rest)]
    if False in answers:
        is_denied = any(rest[end : end + 1] == ["|"] for _, end in negated)
        return (
            None
            if (True in answers and not (is_conditional or negated)) or (is_denied and len(found) == 1)
            else False
        )
    if answers and _NONE_LEFT.search(text):
        return False
    if answers and negated:
        is_beside = any("|" in rest[max(start - 1, 0) : end + 2] for start, end in negated)
        return False if is_beside and len(found) == 1 and not re.search(r"\w[.,;!] \w", text) else None
    if is_conditional and not re.match(r"\W*in stock[.,!]", text):
        return None
    if count:
        return None if re.search(r"day|hour|min", text) else int(count[1] or count[2]) > 0
    return True if answers else None


@cache
def _phrases() -> tuple[Phrases[bool], Phrases[bool], Phrases[bool]]:
    def listed(text: str, meaning: bool = True) -> list[tuple[str, bool]]:
        return [(phrase, meaning) for phrase in text.split(",")]

    stock = Phrases(listed(_IN_STOCK) + listed(_NOT_IN_STOCK, False))
    return stock, Phrases(listed(_NEGATIONS)), Phrases(listed(_CONDITIONS))
