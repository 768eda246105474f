"""The fields of an order file, and the column names that denote them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from crosstalk.errors import BadInputError
from crosstalk.text.normalization import fold_case

ColumnMapping = dict[str, list[str]]
"""The column names of each field. The fields in `MULTI_COLUMN_FIELDS` may have several."""

# Column names in order of preference, in the form that `normalize_label` returns.
_COLUMN_ALIASES = {
    "id": "ordernumber orderno ordernum orderid order orderref orderreference number id reference "
    "注文番号 受注番号 注文id",
    "name": "customername shippingname shippingaddressname shipname shiptoname deliveryname recipientname billingname "
    "buyername fullname name customer recipient buyer 氏名 名前 お名前 顧客名 注文者名 注文者",
    "address": "address shippingaddress deliveryaddress customeraddress shipto 住所 お届け先 配送先 配送先住所",
    "status": "",  # every column that `is_status_column` accepts
    "delivery_date": "deliverydate expecteddelivery estimateddelivery estimateddeliverydate expecteddeliverydate "
    "estimatedarrivaldate duedate eta delivery 配達日 配送日 お届け日 配達予定日 お届け予定日",
    "product_code": "productcode itemproductcode sku itemsku lineitemsku productsku itemcode code productid "
    "商品コード 商品番号 品番",
    "product": "product itemproduct productname lineitemname itemname itemtitle item producttitle description "
    "商品名 商品",
    "quantity": "quantity itemquantity lineitemquantity qty itemqty quantitypurchased productquantity units 数量 個数",
    "price": "unitprice itemunitprice lineitemprice itemprice itemcost productprice priceeach price 単価 価格",
    "currency": "currency currencycode ordercurrency itemcurrency 通貨",
    "created": "created createdat datecreated orderdate dateordered orderedat purchasedate saledate 注文日 注文日時",
    "email": "email emailaddress customeremail buyeremail billingemail emailbilling contactemail recipientemail "
    "メールアドレス メール",
    "tracking_number": "trackingnumber trackingnumbers trackingno trackingcode trackingid tracking "
    "追跡番号 伝票番号 送り状番号 問い合わせ番号",
    "total": "ordertotal ordertotalamount grandtotal orderamount total totalamount totalprice amountpaid totalpaid "
    "amount 請求金額 支払金額 総合計 合計金額 合計 金額",
    "line_total": "linetotal lineitemtotal itemtotal itemtotalprice lineamount rowtotal",
    "variation": "variation variations variant itemvariation itemvarianttitle バリエーション",
    "charges": "shipping shippingcost shippingprice shippingfee shippingamount shippingtotal postage deliverycharge "
    "deliveryfee deliverycost tax taxes taxamount salestax taxtotal totaltax 送料 手数料",
    "discounts": "discount discounts discountamount discounttotal totaldiscount 割引 割引額 値引き",
    "refunded_amount": "refundedamount refundamount orderrefundamount orderrefundedamount refundedtotal totalrefunded "
    "amountrefunded refunded refund 返金額",
    "cancelled": "cancelledat canceledat cancelledon canceledon datecancelled datecanceled cancelleddate canceleddate "
    "cancellationdate canceldate cancelled canceled iscancelled iscanceled refundedat refundedon daterefunded "
    "isrefunded refunded キャンセル日 キャンセル日時",
    "shipped": "dateshipped shippedat shippedon shippeddate shipmentdate datedispatched dispatchedat dispatchedon "
    "fulfilledat shipped isshipped dispatched despatched fulfilled shipdate shippingdate dispatchdate 発送日 出荷日",
    "delivered": "deliveredat deliveredon datedelivered delivereddate delivered isdelivered 配達完了日",
}
_COMPONENT_ALIASES = {
    "name": ("firstname", "lastname|surname"),
    "address": (
        "address1|addressline1|street|street1|address12|streetaddress|address",
        "address2|addressline2|street2",
        "address3|addressline3",
        "city|town",
        "province|state|statecode|county|region",
        "zip|zipcode|postcode|postalcode",
        "country|countrycode",
    ),
}
_COMPONENT_QUALIFIERS = "shippingaddress|shipping|ship|delivery|recipient||address|customer|billing".split("|")
_STATUS_COLUMN = re.compile(r"status|^(?:order)?(?:stage|progress|fulfill?ment)$|^orderstate$|ステータス|状況|状態")
_UNRELATED_STATUS_COLUMN = re.compile(
    r"tax|stock|market|mail|member|customer|account|risk|fraud|url|date|note|comment|tags|在庫|会員"
)

FIELDS = tuple(_COLUMN_ALIASES)
REQUIRED_FIELDS = ("id", "name", "address", "product", "quantity", "price")
MULTI_COLUMN_FIELDS = ("name", "address", "product", "status", "charges", "discounts", "cancelled")
_ALL_ALIASES = frozenset(name for names in _COLUMN_ALIASES.values() for name in names.split()) | {"status"}
_UNIT_SUFFIX = re.compile(r"\s*[(\[（]([^)\]）]*)[)\]）]\s*$")


@lru_cache(maxsize=1024)
def normalize_label(label: str) -> str:
    """Return the letters and digits of `label`, NFKC-normalized and case-folded."""
    return "".join(filter(str.isalnum, fold_case(label)))


def extract_unit(column: str) -> str:
    """Return the bracketed suffix of a column name ("EUR" for "Price (EUR)"), or an empty string."""
    return match[1] if (match := _UNIT_SUFFIX.search(column[:200])) else ""


def count_known_columns(header: Sequence[str]) -> int:
    """Return the number of distinct names in `header` that are aliases of an order field."""
    return len(_ALL_ALIASES.intersection(normalize_label(column[:200]) for column in header))


def index_columns(header: Sequence[str]) -> dict[str, str]:
    """Return the columns of `header` by normalized name, and also by that name without its bracketed suffix."""
    columns = [column for column in reversed(header) if normalize_label(column)]
    without_units = {normalize_label(_UNIT_SUFFIX.sub("", column[:200])): column for column in columns}
    return without_units | {normalize_label(column): column for column in columns}


def is_status_column(column: str) -> bool:
    """Return whether the name `column` denotes the status of an order, of its payment or of its shipment."""
    return bool(_STATUS_COLUMN.search(normalize_label(column))) and not is_unrelated_to_status(column)


def is_unrelated_to_status(column: str) -> bool:
    """Return whether the name `column` rules out the order's status, as "Email status" and "Notes" do."""
    return bool(_UNRELATED_STATUS_COLUMN.search(normalize_label(column)))


def resolve_overrides(header: Sequence[str], overrides: Mapping[str, Sequence[str]]) -> ColumnMapping:
    """Return `overrides` with each column as `header` spells it. Raises `BadInputError` if a name is unknown."""
    columns_by_name = index_columns(header)
    columns: ColumnMapping = {}
    for field, requested in overrides.items():
        if field not in FIELDS:
            raise BadInputError(f"{field!r} is not a field of an order: use {', '.join(FIELDS)}")
        if len(requested) > 1 and field not in MULTI_COLUMN_FIELDS:
            raise BadInputError(f"{field} takes one column, not {len(requested)}")
        columns[field] = [
            column if column in header else columns_by_name.get(normalize_label(column), "") for column in requested
        ]
        if "" in columns[field]:
            raise BadInputError(f"there is no column {requested[columns[field].index('')]!r}")
    return columns


def list_candidates(field: str, columns_by_name: Mapping[str, str]) -> list[list[str]]:
    """Return the groups of columns that may hold `field`, best first. A group is one column, or components of one."""
    singles = [[columns_by_name[name]] for name in _COLUMN_ALIASES[field].split() if name in columns_by_name]
    groups = []
    for qualifier in _COMPONENT_QUALIFIERS if field in _COMPONENT_ALIASES else ():
        components = [_find_component_column(names, qualifier, columns_by_name) for names in _COMPONENT_ALIASES[field]]
        if components[0]:
            groups.append([component for component in components if component])
    return groups + singles if field == "address" else singles + groups


def _find_component_column(aliases: str, qualifier: str, columns_by_name: Mapping[str, str]) -> str | None:
    """Return the column named by one of the `|`-separated `aliases`, with `qualifier` before or after it."""
    candidates = [candidate for name in aliases.split("|") for candidate in (qualifier + name, name + qualifier)]
    column = next((columns_by_name[candidate] for candidate in candidates if candidate in columns_by_name), None)
    # Without its suffix, "City (Billing)" would join the components of another address.
    suffix = normalize_label(extract_unit(column or ""))
    return None if suffix != qualifier and suffix in filter(None, _COMPONENT_QUALIFIERS) else column
