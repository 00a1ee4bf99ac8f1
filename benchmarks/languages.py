"""Renames the public data sets' tables and columns as other languages would, for the benchmark of discovery.

The translations are model-written, and cover the words in tables, keys and links. Every other word is scrambled, so
that no English is left.
"""

import hashlib
from collections.abc import Callable

from sqlrel.discovery.names import words_of

# English, German and Spanish, each as singular/plural, and Chinese.
_DICTIONARY = """
    account Konto/Konten cuenta/cuentas 账户, airline/airlines Fluglinie/Fluglinien aerolínea/aerolíneas 航空公司,
    airport/airports Flughafen/Flughäfen aeropuerto/aeropuertos 机场, album Album/Alben álbum/álbumes 专辑,
    alert Warnung/Warnungen alerta/alertas 警报, artist Künstler artista/artistas 艺人,
    atom Atom/Atome átomo/átomos 原子, badge/badges Abzeichen insignia/insignias 徽章,
    bond Bindung/Bindungen enlace/enlaces 化学键, car Wagen vagón/vagones 车厢, card Karte/Karten tarjeta/tarjetas 卡片,
    carrier Betreiber operador 承运人, category/categories Kategorie/Kategorien categoría/categorías 类别,
    chem Chemie químico 化学, circuit/circuits Strecke/Strecken circuito/circuitos 赛道,
    citation Zitat/Zitate cita/citas 引用, client Klient/Klienten cliente/clientes 顾客, code Kürzel clave 代码,
    comment/comments Kommentar/Kommentare comentario/comentarios 评论, content Inhalt/Inhalte contenido 内容,
    constructor/constructors Hersteller escudería/escuderías 车队,
    customer/customers Kunde/Kunden cliente/clientes 客户, date Datum fecha 日期, dest Ziel destino 目的地,
    detail/details Position/Positionen detalle/detalles 明细, disp Vollmacht/Vollmachten permiso/permisos 权限,
    district Bezirk/Bezirke distrito/distritos 区县, driver/drivers Fahrer piloto/pilotos 车手,
    employee/employees Mitarbeiter empleado/empleados 员工, flight/flights Flug/Flüge vuelo/vuelos 航班,
    genre Gattung/Gattungen género/géneros 流派, group Gruppe/Gruppen grupo/grupos 基团, hour Stunde hora 小时,
    id Nummer id 编号, invoice Rechnung/Rechnungen factura/facturas 发票, line Zeile/Zeilen línea/líneas 行,
    link/links Verweis/Verweise vínculo/vínculos 链接, loan Kredit/Kredite préstamo/préstamos 贷款,
    measurement Messung/Messungen medición/mediciones 测量, media Medien medio 媒体,
    molecule Molekül/Moleküle molécula/moléculas 分子, no Nummer número 号码,
    order/orders Auftrag/Aufträge pedido/pedidos 订单, origin Start origen 出发地, owner Besitzer propietario 所有者,
    paper Aufsatz/Aufsätze artículo/artículos 论文, parent Eltern padre 上级,
    plane/planes Flugzeug/Flugzeuge avión/aviones 飞机, playlist Liste/Listen lista/listas 歌单,
    post/posts Beitrag/Beiträge publicación/publicaciones 帖子,
    product/products Produkt/Produkte producto/productos 产品, qualify Qualifikation clasificación 排位,
    qualifying Qualifikation/Qualifikationen clasificación/clasificaciones 排位,
    race/races Rennen carrera/carreras 比赛, record Akte expediente 病历,
    region/regions Region/Regionen región/regiones 地区, related Bezug relacionada 相关, rep Betreuer agente 代表,
    reports Bericht informa 汇报, result/results Ergebnis/Ergebnisse resultado/resultados 成绩,
    ring Ring/Ringe anillo/anillos 环, ship Versand envío 发货,
    shipper/shippers Spedition/Speditionen transportista/transportistas 货运商,
    standing/standings Wertung/Wertungen puesto/puestos 积分榜, status Zustand/Zustände estado/estados 状态,
    stay Aufenthalt/Aufenthalte estancia/estancias 住院, stock Lager almacén 库存, support Dienst soporte 支持,
    supplier/suppliers Lieferant/Lieferanten proveedor/proveedores 供应商, tailnum Kennzeichen matrícula 机号,
    territory/territories Gebiet/Gebiete territorio/territorios 辖区, time Zeit tiempo 时间, to an a 给,
    track Titel pista/pistas 曲目, train Zug/Züge tren/trenes 列车, trans Umsatz/Umsätze movimiento/movimientos 交易,
    type Art/Arten tipo/tipos 类型, user/users Nutzer usuario/usuarios 用户, via über por 方式,
    vote/votes Stimme/Stimmen voto/votos 投票, weather Wetter clima 天气
"""
_ENTRIES = [[forms.split("/") for forms in entry.split()] for entry in _DICTIONARY.split(",")]
_WORDS = {english: entry for entry in _ENTRIES for english in entry[0]}

Rename = Callable[[str, bool], str]  # from a name, and whether it is a table's


def _scrambled(word: str) -> str:
    digest = hashlib.sha256(word.encode()).digest()
    return word if word.isdigit() else "".join("bdfgklmnprtz"[n % 12] + "aiou"[n // 64] for n in digest[:3])


def _translated(name: str, is_table: bool, language: int) -> list[str]:
    """A table's last word is put in the plural."""
    words = words_of(name)
    forms = [_WORDS[word][language] if word in _WORDS else [_scrambled(word)] for word in words]
    return [*(each[0] for each in forms[:-1]), forms[-1][-1 if is_table else 0]]


def german(name: str, is_table: bool) -> str:
    """Compounds: Auftragnummer in Aufträge."""
    return "".join(_translated(name, is_table, 1)).capitalize()


def spanish(name: str, is_table: bool) -> str:
    """The main word first: id_usuario_propietario in publicaciones."""
    return "_".join(reversed(_translated(name, is_table, 2)))


def chinese(name: str, is_table: bool) -> str:
    """Nothing between words: 客户编号 in 客户."""
    return "".join(_translated(name, is_table, 3))


def made_up(name: str, is_table: bool) -> str:
    """Every word is scrambled, and a table's name has nothing in common with its columns'."""
    return "_".join(_scrambled(word.upper() if is_table else word) for word in words_of(name))


LANGUAGES: dict[str, Rename] = {
    "English": lambda name, _: name,
    "German": german,
    "Spanish": spanish,
    "Chinese": chinese,
    "made-up words": made_up,
}
