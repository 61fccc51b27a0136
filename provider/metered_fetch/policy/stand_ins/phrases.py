"""What error pages and walls say. Case, accents, apostrophes and punctuation do not count."""

# ruff: noqa: RUF001

from __future__ import annotations

from metered_fetch.policy.reasons import Check

# A heading that says one of these, and otherwise only filler, is no real page's.
TELLING = {
    Check.GONE: """
        not found, notfound, pagenotfound, error 404, 404 error, be found, cant find, cannot find, can not find,
        couldnt find, could not find, unable to find, didnt find, doesnt exist, does not exist, no longer exists,
        no longer available, doesnt seem to exist, no such page, no such product, page not available,
        page is not available, page isnt available, page unavailable, page is unavailable, page is missing,
        page missing, has been removed, has been deleted, 410 gone, page is gone, page has gone, product unavailable,
        product not available, item unavailable, has been discontinued, nothing found at this, nothing was found at this,
        nicht gefunden, nicht finden, existiert nicht, gibt es nicht, nicht mehr verfügbar, nicht mehr vorhanden,
        fehler 404, introuvable, non trouvée, non trouvé, nexiste pas, nexiste plus,
        pas été trouvée, nest plus disponible, erreur 404, no encontrada, no encontrado, no se encontró,
        no se encuentra, no se ha encontrado, no existe, no encontramos, podido encontrar, pudimos encontrar,
        podemos encontrar, puede encontrar, ya no está disponible, não encontrada, não encontrado, não existe,
        não foi encontrada, não encontramos, erro 404, non trovata, non trovato, non esiste, è stata trovata,
        non è più disponibile, pagina non disponibile, página no disponible, page non disponible,
        seite nicht verfügbar, errore 404, no sha trobat, no trobada, niet gevonden, bestaat niet, niet vinden,
        niet worden gevonden, hittades inte, inte hittas, finns inte, ikke fundet, findes ikke, ikke findes,
        ikke funnet, finnes ikke, fant ikke, ei löytynyt, ei löydy, fannst ekki, nie znaleziono,
        nie została znaleziona, nie została odnaleziona, nie istnieje, błąd 404, nenalezena, nebyla nalezena,
        nenalezen, neexistuje, nenašla, nenájdená, nebola nájdená, nem található, nu a fost găsită, negăsită,
        nu există, nije pronađena, ne postoji, ni mogoče najti, ne obstaja, nerastas, nav atrasta, ei leitud,
        bulunamadı, δεν βρέθηκε, не найдена, не найден, не существует, ошибка 404, не знайдено, не знайдена,
        не існує, не е намерена, није пронађена, غير موجودة, غير موجود, لم يتم العثور, پیدا نشد, یافت نشد,
        לא נמצא, नहीं मिला, পাওয়া যায়নি, tidak ditemukan, tidak dijumpai, không tìm thấy, không tồn tại, ไม่พบหน้า,
        見つかりません, 存在しません, 未找到, 不存在, 找不到, 没有找到, 無法找到, 无法找到, 찾을 수 없습니다, 찾을 수 없음,
        존재하지 않는, 존재하지 않습니다, seem to find, finner ikke, ikke finne, ikke finde,
        inte hitta, hittar inte, ad has expired,
        listing has expired, no hemos encontrado, não conseguimos encontrar, não foi possível encontrar, pas trouvé,
        pas pu trouver, ne trouvons pas, impossible de trouver, non abbiamo trovato, non riusciamo a trovare,
        impossibile trovare, nie został znaleziony, nie znaleźliśmy, produkt jest niedostępny, не можем найти,
        не удалось найти, не нашли, такой страницы нет, ulaşılamıyor, bulamadık, العثور على الصفحة, お取扱いできない
    """,
    Check.CHALLENGE: """
        checking your browser, verifying your browser, verify you are human, verify you are a human,
        verify that you are human, verify youre human, verifying you are human, confirm you are human,
        confirm you are a human, prove you are human, human verification, bot verification, browser verification,
        not a robot, not a bot, are you a robot, are you a human, are you human, robot or human, bot or not,
        robot check, robot challenge, pardon our interruption, you have been blocked, youve been blocked,
        has been blocked, request blocked, request rejected, request unsuccessful, url was rejected,
        has been denied, unusual traffic, unusual activity, too many requests, rate limit exceeded,
        being rate limited, 403 forbidden, security checkpoint, ddos guard, request is being verified,
        if the site connection is secure, enable javascript and cookies, enter the characters you see,
        complete the captcha, solve the captcha, complete the security check, captcha required,
        verifying your connection, checking your connection, bot detected, you are now in line,
        browser wird geprüft, not available in your country, not available in your region,
        kein roboter, ein mensch sind, browser wird überprüft, zu viele anfragen, pas un robot, êtes humain,
        êtes un humain, vérification de votre navigateur, trop de requêtes, no eres un robot, eres humano,
        eres un ser humano, comprobando tu navegador, verificando tu navegador, demasiadas solicitudes,
        não é um robô, você é humano, verificando seu navegador, non sei un robot, geen robot, nie jesteś robotem,
        вы не робот, проверка браузера, проверка вашего браузера, robot olmadığınızı, 人机验证, ロボットではありません,
        로봇이 아닙니다
    """,
    Check.LOGIN_WALL: """
        login required, log in required, sign in required, authentication required, authorization required,
        log in to continue, login to continue, sign in to continue, must be logged in, must be signed in,
        must log in, need to log in, need to sign in, need to be logged in, session expired, session has expired,
        401 unauthorized, anmeldung erforderlich, sitzung abgelaufen, connexion requise, session expirée,
        sesión expirada, inicia sesión para continuar, требуется авторизация, 请先登录, ログインが必要です
    """,
    Check.ERROR_PAGE: """
        server error, service unavailable, temporarily unavailable, bad gateway, gateway timeout, gateway time out,
        something went wrong, error occurred, error has occurred, unexpected error, under maintenance,
        down for maintenance, for scheduled maintenance, undergoing maintenance, technical difficulties,
        error establishing a database connection, critical error on this website, error 500, 500 error, error 502,
        error 503, account has been suspended, error processing your request,
        fehler ist aufgetreten, fehler aufgetreten, etwas ist schiefgelaufen, interner serverfehler,
        erreur est survenue, erreur sest produite, erreur interne, en maintenance, service indisponible,
        producido un error, ocurrido un error, algo salió mal, error interno, en mantenimiento, ocorreu um erro,
        algo deu errado, em manutenção, verificato un errore, in manutenzione, er is iets misgegaan,
        fout opgetreden, wystąpił błąd, przerwa techniczna, произошла ошибка, что то пошло не так, ошибка сервера,
        bir hata oluştu, エラーが発生しました, メンテナンス中, 服务器错误, 系统维护中, 오류가 발생했습니다
    """,
    Check.META_REFRESH: """
        you are being redirected, you will be redirected, object moved, document has moved, page has moved,
        moved permanently, sie werden weitergeleitet
    """,
}

# These are titles of books, songs and manuals' pages too. They count only with a second sign.
SUGGESTIVE = {
    Check.GONE: "404, nothing here, youre lost",
    Check.CHALLENGE: """
        just a moment, one moment, please wait, one more step, attention required, access denied, access restricted,
        access blocked, forbidden, blocked, security check, security verification, verification required,
        browser check, client challenge, challenge validation, captcha, rate limited, before you continue,
        bot detection, bot protection, sicherheitsprüfung,
        waiting room, einen moment, einen augenblick, bitte warten, zugriff verweigert, sicherheitsüberprüfung,
        sicherheitsabfrage, un instant, veuillez patienter, accès refusé, vérification de sécurité, un momento,
        acceso denegado, verificación de seguridad, um momento, acesso negado, accesso negato, ci siamo quasi,
        even geduld, toegang geweigerd, odmowa dostępu, один момент, доступ запрещен,
        доступ ограничен, bir dakika, erişim engellendi, しばらくお待ちください, アクセスが拒否されました,
        请稍候, 安全验证, 访问被拒绝, 验证码, 잠시만 기다리십시오
    """,
    Check.LOGIN_WALL: """
        log in, login, log on, logon, sign in, signin, sign on, unauthorized, members only, password protected,
        enter password, welcome back, anmelden, anmeldung, einloggen, connexion, se connecter, connectez vous,
        identifiez vous, iniciar sesión, inicia sesión, inicio de sesión, acceder, entrar, iniciar sessão, accedi,
        inloggen, aanmelden, logga in, log ind, logg inn, kirjaudu, zaloguj się, logowanie, přihlášení,
        bejelentkezés, autentificare, giriş, σύνδεση, вход, войти, авторизация, увійти, تسجيل الدخول, masuk,
        đăng nhập, ログイン, 登录, 登入, 로그인
    """,
    Check.ERROR_PAGE: """
        error, fehler, erreur, errore, erro, ошибка, maintenance, be right back, be back soon, database error,
        application error, runtime error, wartungsarbeiten, wartungsmodus
    """,
    Check.META_REFRESH: "redirecting, redirect, weiterleitung, redirection, redirigiendo",
}

# A second sign, anywhere in the text.
HINTS = {
    Check.GONE: "home page, homepage, go back, back to home, go home, return home, startseite",
    Check.CHALLENGE: """
        ray id, reference, incident id, request id, support id, event id, your ip, ip address, your browser,
        have permission to access, cloudflare, automated, bots, captcha, cookies, referenz, référence, referencia,
        ihr browser, ihren browser, votre navigateur, tu navegador, seu navegador
    """,
    Check.LOGIN_WALL: "forgot password, forgot your password, remember me, single sign on, continue with google",
    Check.ERROR_PAGE: """
        bald wieder, in kürze, de retour, volvemos, voltamos, try again, back soon, back shortly,
        check back, inconvenience, später erneut, réessayer
    """,
    Check.META_REFRESH: "click here, not redirected",
}

FILLER = """
    oops ooops whoops uh oh no hmm sorry we were our us apologies unfortunately but error errors http status code a an
    the this that it its is was are be been has have had can cant cannot could couldnt not seem seems looks like
    appears page pages webpage file url link document resource content product item article post story listing
    site website server internal you youre youve your requested request looking for trying tried to reach access
    visit view find asked on in at here anymore any more longer or and please making sure before accessing
    continue while wait currently temporarily right now later try again ip address by from of i am im account
    what directory location below need make sure just press hold meer ihr
    hoppla ups huch entschuldigung leider es tut uns leid die der das diese dieser dieses ein eine seite produkt
    artikel datei fehler angeforderte gesuchte gewünschte aufgerufene von ihnen wurde konnte konnten kann können
    werden wir ist sie bitte dass bestätigen sind nur noch mehr
    il semble semblerait ad estás está stai che du etter efter oups désolé désolés la le cette ce
    produit erreur demandée recherchée que vous cherchez recherchez est na une
    votre nêtes veuillez vérifiez confirmez
    lo sentimos vaya el esta este página producto artículo buscas busca solicitada se ha hemos no un sitio verifica
    ops desculpe o produto erro você procura foi um spiacenti siamo pagina prodotto errore richiesta cercata non
    si è oeps helaas de deze kan kunnen kon fout er is een sidan sida siden side kunde kunne blev ble fel fejl feil
    vi sivua sivu virhe síða síðan strona strony produktu błąd taka stránka sa chyba az oldal keresett hiba eroare
    stranica strani stran puslapis lapa lehte lehekülge sayfa ürün aradığınız hata η σελίδα
    страница страницы товар ошибка извините к сожалению такой запрашиваемая элемент раздел ten
    подтвердите что сторінку сторінка
    сторінки помилка страницата الصفحة صفحة على عذرا خطأ المطلوبة صفحه مورد نظر הדף העמוד דף עמוד पृष्ठ पेज পৃষ্ঠা
    halaman maaf produk trang lỗi ที่คุณต้องการเว็บนี้ お探しの指定されたページ商品はがでしたエラー
    抱歉对不起您你访问的页面网页頁面網頁该商品错误要 페이지를 페이지입니다 요청하신 죄송합니다 상품을
"""

# A heading with one of these speaks to the visitor, unless it starts as an article's does.
ADDRESSING = """
    sorry, oops, ooops, whoops, ops, ups, oups, oeps, hoppla, hoppsan, we, weve, our, you, youre, your, wir, sie, suchst,
    gesuchte, désolé, nous, vous, sentimos, buscas, busca, buscando, cherchez, recherchez,
    procurando, hemos, desculpe, você, procura, procurada, spiacenti,
    cercando, cerchi, cercata, zoekt, gezochte, söker, letar, leder, leter, beklager, etsimääsi, pahoittelut, szukasz,
    szukana, szukany, przepraszamy, hledáte, hledaná, omlouváme, hľadáte, keresett, sajnáljuk, căutată, cauți,
    ne pare rău, tražite, tražena, aradığınız, üzgünüz, ψάχνετε, αναζητάτε, λυπούμαστε, извините, к сожалению, упс,
    вы, вами, мы, вибачте, на жаль, съжаляваме, عذرا, تبحث, متاسفانه, شما, שחיפשת, שחיפשתם, מצטערים, क्षमा, आप, maaf,
    anda, kamu, bạn, xin lỗi, rất tiếc, ขออภัย, คุณ, お探し, 指定, 申し訳, 抱歉, 对不起, 對不起, 您, 你, 요청하신, 찾으시는,
    죄송합니다
"""
EXPLAINING = "how why what when fix fixing wie warum was comment pourquoi cómo por"

BUYING = """
    add to cart, add to basket, add to bag, add to trolley, buy now, in den warenkorb, ajouter au panier,
    añadir al carrito, añadir a la cesta, aggiungi al carrello, adicionar ao carrinho, in winkelwagen, в корзину
"""

# In the source of bot managers' own pages, and not in the scripts that they add to real ones.
CHALLENGE_MARKS = (
    "_cf_chl_opt", "cf-browser-verification", "cf-error-details", 'id="challenge-form"', "captcha-delivery.com",
    'id="px-captcha"', "/captcha.js?a=", "_incapsula_resource?cwudnsai", "_incapsula_resource?swudnsai",
    "incapsula incident id", "window.gokuprops", "awswafintegration.checkforcerefresh", "sec-if-cpt-container",
    "bm-verify=", "/errors/validatecaptcha", "anubis_challenge", "/.well-known/sgcaptcha", "sucuri_cloudproxy_js",
    "/.well-known/ddos-guard/", "/_fs-ch-", 'window["bobcmn"]', "errors.edgesuite.net", "distil_r_captcha",
    "slowaes.decrypt",
)  # fmt: skip
# Also on real pages, so they count only where there is no text at all.
BARE_CHALLENGE_MARKS = ("_incapsula_resource", "kpsdk", "g-recaptcha", "h-captcha", "cf-turnstile")
