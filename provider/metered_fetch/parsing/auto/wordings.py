"""What shops write on their buttons and beside their prices and codes. CLDR has none of these."""

# ruff: noqa: RUF001

from __future__ import annotations

import re


def _any_of(*phrases: str) -> re.Pattern[str]:
    """Match in lower-case text. In scripts that have spaces, a phrase starts at a word's start."""
    return re.compile(rf"(?<![a-z\xe0-\u024f\u0370-\u052f])(?:{'|'.join(phrases)})")


BUY = _any_of(
    r"add(ing)? (\w+ )?to (my |your )?(shopping )?(cart|bag|basket|trolley|order)|buy( it| this)?( now| online)?\W*$",
    r"(order|purchase|book) now|(order|purchase|to cart)\W*$",
    r"in (den|die) (warenkorb|einkaufs\w+|tasche|korb)|zum warenkorb hinzu|(jetzt |sofort.?)?(kaufen|bestellen)\W*$",
    r"ajout\w* (\w+ )?(au|à mon|dans le) panier|(j'ach[eè]te|acheter|commander)( maintenant)?\W*$",
    r"(añadir|agregar|agrega|añade|adicionar|adicione|colocar|afegir) (\w+ ){1,2}(carr\w+|cesta|cesto"
    r"|bolsa|sacola|saco|cistella)",
    r"(comprar?|cómpralo|acquista)( ahora| agora| ya| já| ora| subito)?\W*$|(aggiungi al|metti nel) carrello",
    r"in (de |het |mijn )?winkel(wagen|mand)|aan (de )?winkel(wagen|mand)\w*|(nu kopen|koop nu|bestel( nu)?)\W*$",
    r"(lägg|legg|læg|tilføj|lägg till) (i|til) (\w+ )?(varukorg|kundvagn|handlekurv|handlevogn|kurv|indkøbskurv)",
    r"(köp|kjøp|køb|osta|kup|kupi|koupit|kúpiť|pirkti?|cumpără)( nu| nå| nyt| teraz| kohe| odmah| acum)?\W*$",
    r"(lisää )?ostoskoriin|lisa (ostu)?korvi|pievienot grozam|ielikt grozā|į krepšelį",
    r"do koszyka|do košíku|do košíka|kosárba|megveszem|adaug[aă] [iî]n co[sșş]|[uv] (košaric[uo]|korpu)",
    r"sepete ekle|(hemen |satın )al\W*$|στο καλάθι|αγορά\W*$",
    r"в корзину|(до|в|у) кошика?|в количка|в кошница|у корпу|(купить|купити|купи|заказать"
    r"|замовити)( сейчас| зараз)?\W*$",
    r"(أضف|اضف|إضافة|اضافة|أضيفي) (\w+ )?(لل|ال)?(سلة|عربة|حقيبة)|اشتر[يِ]? الآن|افزودن به سبد|הוס(ף|פה"
    r"|יפי) ל(סל|עגלה)|קנה עכשיו",
    r"カートに(入れる|追加)|(かご|カゴ)に(入れる|追加)|今すぐ(買う|購入)|購入する|[加放]入(购物"
    r"|購物)[车車袋]|(立即|直接|马上|馬上|我要)(购买|購買|搶購|抢购|結帳)",
    r"장바구니 ?담기|구매하기|바로 ?구매|thêm vào giỏ|mua ngay|(ใส่|ลง|ไปยัง)(ตะกร้า|รถเข็น)|ซื้อเลย",
    r"(tambah\w*|masukkan) (ke )?(keranjang|troli)|beli( sekarang)?\W*$|कार्ट में (जोड़ें|डालें)",
)
BUY_NAMES = re.compile(
    r"\b(add ?(to|2)? ?(shopping )?(cart|bag|basket)|(to ?cart|atc)|buy ?(now|button|btn)|(btn|button) (buy|cart))\b"
)

CODE_LABEL = _any_of(
    r"sku( (code|id|number|no))?|(product|item|article|art|stock|style|catalog(ue)?|cat|part|ad"
    r"|listing)\W{0,2}(code|number|no|nr|id|ref|#)",
    r"r[eé]f([eé]r[eê]n[cz](e|ia|a))?( produit| article)?|code( article| produit)?|codice( articolo"
    r"| prodotto)?|riferimento|ugs",
    r"c[oó]d(igo)?\.?( d[eo]l?)?( produc?to| art[ií]culo| artigo)?|n\W{0,2}(d'article|de art[ií]culo)",
    r"(artikel|art|produkt|product|bestell?|best|vare|varu)\W{0,2}(nummer|nr|code)|tuote(numero|koodi)"
    r"|tootekood|preces kods|prekės kodas",
    r"k[oó]d( produktu| zboží| tovaru| towaru| výrobku)?|(nr|numer) katalogowy|indeks|(katalogové"
    r"|objednávacie|obj\.) číslo",
    r"cikkszám|termékkód|cod produs|[sš]ifra( artikla| proizvoda| izdelka)?|(ürün|stok) kodu|κωδικός( προϊόντος)?",
    r"арт(икул)?|код( товар[ау]| продукта| на продукта)?|кат\. ?(номер|№)|מק[\"״]ט|(رمز|كود|رقم) المنتج"
    r"|کد (کالا|محصول)",
    r"商品(番号|コード|编号|編號|货号|貨號|编码)|品番|货号|貨號|상품 ?(코드|번호)|mã (sản phẩm|sp|hàng)"
    r"|รหัสสินค้า|kode produk|asin",
)
GTIN_LABEL = _any_of(
    r"(gtin|ean|upc|isbn|jan)\W?(8|12|13|14|code|コード)?|bar ?code|code.barres?|c[oó]digo de barras|штрих.?код"
)
BRAND_LABEL = _any_of(
    r"brand|manufacturer|marke|hersteller|marque|marca|merk|märke|varumärke|mærke|marka|producent|značka|výrobce",
    r"márka|бренд|производитель|виробник|ブランド|品牌|브랜드",
)

# Before an amount that is no longer asked.
FORMER_PRICE = _any_of(
    r"(was|rrp|msrp|srp|m\.?r\.?p|list|originally|previously|before|compare at|uvp|statt|vorher|avant|antes|prima|før)\b",
    r"(old|original|previous|recommended) price|(alter|ursprünglicher) preis|unverb\w*\.? preis",
    r"au lieu de|prix (barré|initial|conseillé|d'origine)|pre[cç]i?o (anterior|original)",
    r"prezzo (consigliato|precedente|originale)|adviesprijs|(stara|původní|pôvodná) ci?j?ena|cena katalogowa",
    r"старая цена|原[價价]|市[價价]|市场价|参考価格",
)
# Before the former price if a lower one is beside it, and otherwise before the price.
REGULAR_PRICE = _any_of(
    r"regul[aä]|reg\b|normal|retail|usual|habitu[ae]l|de lista|listino|ordinarie|ord\b|pvpr?\b|(van|de)\W*$",
    r"běžná|bežná|redovna|定[價价価]|通常価格|정가",
)
# Before an amount that is not the product's price.
OTHER_AMOUNT = _any_of(
    r"sav(e|ings?)\b|discount|coupon|voucher|cashback|shipping|delivery|postage|orders? (over|above|of)"
    r"|(over|above|spend|under)\W*$",
    r"deposit|(sub)?total\b|unit price|lowest price|payments? of|instal+ments?|\d+ ?x\W*(de\W*)?$|approx",
    r"spar(en?|a|st)\b|ersparnis|rabatt|versand|lieferung|grundpreis|pfand|niedrigster|[eé]conomi[sz]"
    r"|livraison|[eé]co.?(part|tax)|dont\b",
    r"ahorr|descuento|env[ií]o|cuotas|desconto|poup[ae]|frete|portes|parcela|risparmi|sconto|spedizione"
    r"|bespaar|korting|verzend|frakt|fragt",
    r"oszczędz|dostaw|najniższa|ušetř|ušetr|doprav|sleva|zľava|ušted|popust|kargo|скидк|эконом|доставк"
    r"|выгод|送料|[运運][费費]|省|折扣|배송비",
)
# After such an amount.
OTHER_AMOUNT_AFTER = re.compile(
    r"\W{0,2}(off\b|discount|cashback|(for )?(shipping|delivery|postage)|versand|rabatt|gespart"
    r"|de (réduction|remise|descuento|desconto)"
    r"|(a|per|im|par|al|por|pro) (month|monat|mois|mes|mese|mês)\b|monthly|mtl|monatlich|mesačne|měsíčně|в месяц)"
    r"|\s*/\s*(mo|month|monat|mois|mes|mese|mês|mån|mnd|mies|мес|月)\b"
)
PER_UNIT = re.compile(
    r"\s*(/|per\b|pro\b|je\b|par\b|por\b|al\b|le\b|za\b|за\b)\s*(\d+([.,]\d+)? ?)?"
    r"(kg|kilo\w*|g|gr|l|lt|lit(er|re|ro)|ml|cl|oz|fl|ounce|lb|count|m|m2|m²|sq|wash|кг|г|л|мл)\b"
)
WITHOUT_TAX = _any_of(
    r"ex(cl?|cluding)?\.? ?(vat|tax|gst|btw|moms)|(exkl|zzgl|ohne)\.? ?(\d+ ?% ?)?(mwst|ust|moms)|netto\b"
    r"|ht\b|hors tax",
    r"(sin|sem|senza|\+) ?iva|iva (escl|no incl)|bez (dph|vat|pdv)|без (ндс|ддс|пдв)|税抜|税別|\+ ?(vat|kdv)",
    r"brez ddv|bez pvn|be pvm|f[ăa]r[ăa] tva|(utan|uden|uten) (moms|mva)|ilman alv|áfa nélkül|χωρίς φπα|kdv hariç",
)
PRICE_LABEL = _any_of(
    r"(price|now|only|preis|jetzt|nur|prix|precio|ahora|preço|por|prezzo|prijs|pris|hinta?|hind|ci?j?ena"
    r"|kaina|ár|preț|fiyat)\b",
    r"цена|ціна|τιμή|السعر|מחיר|価格|[售特低惠][價价]|[價价]格|판매가|giá|harga|ราคา",
)
