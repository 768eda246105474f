"""The order exports of common shop systems, and what their columns mean where the names alone would mislead."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from crosstalk.desk.orders.columns import REQUIRED_FIELDS, normalize_label
from crosstalk.store.desk_models import DateOrder, OrderStatus

EXPORT_COLUMNS = (
    *("id", "name", "address", "status", "delivery_date", "product_code", "product", "quantity", "price"),
    *("currency", "created", "email", "tracking_number", "total"),
)


@dataclass(frozen=True, slots=True)
class ShopFormat:
    """One kind of export. Column names are normalized, and separated by spaces."""

    name: str
    signatures: tuple[str, ...]
    """A file has this format if it has every column of one signature."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The columns of these fields, in place of the detected ones. A single-column field takes the first it has."""
    required_fields: tuple[str, ...] = ("id", "product", "quantity", "price")
    statuses: Mapping[str, OrderStatus] = field(default_factory=dict)
    """The status words that have a meaning of their own in this format."""
    currency: str | None = None
    date_order: DateOrder | None = None
    """The order of the dates if they do not show it."""
    address_separator: str = ", "
    has_line_charges: bool = False
    """Whether each row has its own share of the charges and discounts."""


GENERIC = ShopFormat("", (), required_fields=REQUIRED_FIELDS)
CROSSTALK = ShopFormat("Crosstalk", (" ".join(map(normalize_label, EXPORT_COLUMNS)),))
SHOPIFY = ShopFormat(
    "Shopify",
    ("name lineitemname",),
    # "Fulfilled at" is left out, because a partly fulfilled order has it too.
    {"id": "name", "status": "financialstatus fulfillmentstatus", "shipped": "", "total": "total"},
)
WOOCOMMERCE = ShopFormat(
    "WooCommerce",
    (
        "ordernumber orderstatus itemcost",
        "ordertotal shippingtotal billingfirstname",
        "orderkey billingfirstname",
    ),
    {"quantity": "quantityrefund quantity itemquantity", "total": "ordertotalamount ordertotal total"},
)
_ETSY_STATUSES: dict[str, OrderStatus] = {"completed": "For-Delivery"}  # completing an order marks it as shipped
ETSY_ITEMS = ShopFormat(
    "Etsy",
    ("saledate itemname orderid",),
    {
        "shipped": "dateshipped dateposted datedispatched",
        "charges": "ordershipping orderdelivery orderpostage ordersalestax",
        "discounts": "discountamount shippingdiscount deliverydiscount postagediscount",
        "line_total": "",
    },
    statuses=_ETSY_STATUSES,
    date_order="month-first",
)
ETSY_ORDERS = ShopFormat(
    "Etsy",
    ("saledate orderid numberofitems",),
    {
        "address": "street1 street2 shipcity deliverycity shipstate deliverystate shipzipcode deliveryzipcode "
        "shipcountry deliverycountry",
        "shipped": "dateshipped dateposted datedispatched",
        "product_code": "",  # the codes of all the items, without names or prices
        "line_total": "",
    },
    required_fields=("id", "total"),
    statuses=_ETSY_STATUSES,
    date_order="month-first",
)
AMAZON = ShopFormat(
    "Amazon",
    ("amazonorderid productname", "orderid orderitemid quantitypurchased"),
    {
        "id": "amazonorderid orderid",
        "address": "shipaddress1 shipaddress2 shipaddress3 shipcity shipstate shippostalcode shipcountry",
        "quantity": "quantitypurchased quantity quantityshipped",
        "price": "",
        "line_total": "itemprice",
        "charges": "itemtax shippingprice shippingtax giftwrapprice giftwraptax",
        "discounts": "itempromotiondiscount shippromotiondiscount",
        "delivery_date": "estimatedarrivaldate deliveryenddate",
    },
    required_fields=("id", "product", "quantity", "line_total"),
    statuses={"complete": "For-Delivery", "shipping": "Processing"},
    has_line_charges=True,
)
SQUARE = ShopFormat(
    "Square",
    ("order fulfillmentstatus itemname itemquantity",),
    {"line_total": ""},
    # A sale without a fulfillment was handed over at the counter.
    statuses={"": "Delivered", **dict.fromkeys(("proposed", "reserved", "prepared", "ready", "active"), "Processing")},
)
BASE = ShopFormat(
    "BASE",
    ("注文id 氏配送先 商品名",),
    {
        "name": "氏配送先 名配送先",
        "address": "郵便番号配送先 都道府県配送先 住所配送先 住所2配送先",
        "email": "メールアドレス請求先",
        "total": "",
        "line_total": "合計金額",
        "charges": "送料 代引き手数料 調整金額",
    },
    statuses={"対応済": "For-Delivery", "対応済み": "For-Delivery"},
    currency="JPY",
    address_separator=" ",
)

_FORMATS = (CROSSTALK, SHOPIFY, WOOCOMMERCE, ETSY_ITEMS, ETSY_ORDERS, AMAZON, SQUARE, BASE)


def detect_format(column_names: Collection[str]) -> ShopFormat:
    """Return the format of a file with the normalized `column_names`, or `GENERIC`."""
    for shop_format in _FORMATS:
        if any(all(name in column_names for name in signature.split()) for signature in shop_format.signatures):
            return shop_format
    return GENERIC
