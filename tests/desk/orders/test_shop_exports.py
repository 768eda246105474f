"""Imports of the exports of shop systems. The files are model-written, with the columns that each system exports."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from crosstalk.desk.orders.exporter import export_csv
from crosstalk.store.pagination import iterate_orders
from tests.desk.orders.test_importer import dump_orders, import_content

SHOPIFY = """\
Name,Email,Financial Status,Fulfillment Status,Fulfilled at,Currency,Shipping,Total,Created at,Lineitem quantity,\
Lineitem name,Lineitem price,Lineitem fulfillment status,Billing Name,Billing Address1,Shipping Name,\
Shipping Address1,Cancelled at,Refunded Amount
#1,a@example.com,paid,fulfilled,2027-01-03,GBP,4.00,31.00,2027-01-02 10:00:00 +0000,1,Vase,20.00,fulfilled,Buyer A,1 Road,Recipient A,9 Lane,,0.00
#1,a@example.com,,,,,,,2027-01-02 10:00:00 +0000,2,Candle,5.00,fulfilled,,,,,,
#2,,paid,unfulfilled,,GBP,0.00,20.00,2027-01-02 10:00:00 +0000,1,Vase,20.00,pending,Buyer B,2 Road,Buyer B,2 Road,2027-01-03 08:00:00 +0000,0.00
#3,,refunded,fulfilled,2027-01-03,GBP,0.00,25.00,2027-01-02 10:00:00 +0000,1,Vase,20.00,fulfilled,Buyer C,3 Road,Buyer C,3 Road,,25.00
#3,,,,,,,,2027-01-02 10:00:00 +0000,1,Candle,5.00,fulfilled,,,,,,
#4,,partially_refunded,partial,2027-01-03,GBP,0.00,50.00,2027-01-02 10:00:00 +0000,1,Gift card,50.00,pending,Buyer D,4 Road,,,,10.00
#5,,pending,,,GBP,0.00,5.00,2027-01-02 10:00:00 +0000,1,Candle,5.00,pending,,,,,,0.00
"""  # noqa: E501
WOOCOMMERCE = """\
Order Number,Order Status,Order Date,First Name (Billing),Last Name (Billing),Address 1&2 (Billing),City (Billing),\
Email (Billing),First Name (Shipping),Last Name (Shipping),Address 1&2 (Shipping),City (Shipping),\
Order Refund Amount,Order Total Amount,Item #,Item Name,Quantity (- Refund),Item Cost
1,Processing,2027-01-02 10:00,Buyer,A,1 Road,Town,a@example.com,Recipient,A,9 Lane,City,8,32.5,1,Candle,3,6.666667
1,Processing,2027-01-02 10:00,Buyer,A,1 Road,Town,a@example.com,Recipient,A,9 Lane,City,8,32.5,2,Vase,0,8
2,Refunded,2027-01-02 10:00,Buyer,B,2 Road,Town,,,,,,12.5,12.5,1,Vase,0,8
"""
WOOCOMMERCE_PACKED = """\
order_id,order_number,status,shipping_total,order_total,order_currency,billing_first_name,billing_last_name,\
shipping_address_1,line_item_1,line_item_2
91,1,on-hold,4,34,EUR,Buyer,A,9 Lane,name:Vase|sku:V1|quantity:1|total:20.00,name:Candle|quantity:3|total:10.00
"""
ETSY_ITEMS = """\
Sale Date,Item Name,Buyer,Quantity,Price,Discount Amount,Shipping Discount,Order Shipping,Order Sales Tax,Item Total,\
Currency,Date Shipped,Ship Name,Ship Address1,Ship City,Order ID,Variations
01/02/27,Vase,buyer_a,1,20.00,3.00,0.00,4.00,1.50,20,USD,01/04/2027,Recipient A,9 Lane,City,1,Colour:Blue
01/02/27,Candle,buyer_a,2,5.00,0.00,0.00,0,0,10,USD,01/04/2027,Recipient A,9 Lane,City,1,
01/03/27,Candle,buyer_b,1,5.00,0.00,0.00,2.00,0,5,USD,,Buyer B,2 Road,City,2,
"""
ETSY_ORDERS = """\
Sale Date,Order ID,Full Name,Number of Items,Date Shipped,Street 1,Ship City,Currency,Shipping,Order Total,Status,SKU
01/02/27,1,Recipient A,3,01/04/27,9 Lane,City,USD,4.00,33.10,Completed,"V1,C1"
01/03/27,2,Buyer B,1,,2 Road,City,USD,2.00,7.00,Canceled,C1
"""
AMAZON = """\
order-id,order-item-id,buyer-name,product-name,quantity-purchased,currency,item-price,item-tax,shipping-price,\
recipient-name,ship-address-1,ship-city,item-promotion-discount
111-1,71,Buyer A,Candle,3,USD,10.00,1.00,2.00,Recipient A,9 Lane,City,-1.00
111-1,72,Buyer A,Vase,1,USD,10.00,1.00,2.00,Recipient A,9 Lane,City,0.00
111-1,72,,,,,,,,,,,-0.50
222-2,73,Buyer B,Vase,2,GBP,24.00,4.00,3.00,Buyer B,2 Road,City,0.00
""".replace(",", "\t")
AMAZON_ALL_ORDERS = """\
amazon-order-id,order-status,product-name,item-status,quantity,currency,item-price,ship-city
1,Shipped,Candle,Shipped,2,USD,10.00,City
1,Shipped,Vase,Cancelled,0,,,City
2,Cancelled,Vase,,0,,,City
""".replace(",", "\t")
SQUARE = """\
Order,Order Date,Currency,Order Total,Order Refunded Amount,Fulfillment Type,Fulfillment Status,Recipient Name,\
Recipient Address,Recipient City,Item Quantity,Item Name,Item Variation,Item Price,Item Total Price
Square Online 1,2027/01/02,USD,35.40,,Shipment,Completed,Recipient A,9 Lane,City,1,Vase,Large,20.00,21.60
Square Online 1,2027/01/02,USD,35.40,,Shipment,Completed,Recipient A,9 Lane,City,2,Candle,Regular,5.00,10.80
2,2027/01/02,USD,5.40,5.40,Pickup,Completed,Buyer B,,,1,Candle,Regular,5.00,5.40
3,2027/01/02,USD,5.40,,Pickup,Completed,Buyer C,,,1,Candle,Regular,5.00,5.40
"""
BASE = """\
注文ID,注文日時,氏(請求先),名(請求先),住所(請求先),メールアドレス(請求先),氏(配送先),名(配送先),郵便番号(配送先),\
都道府県(配送先),住所(配送先),商品名,バリエーション,価格,数量,合計金額,送料,代引き手数料,発送状況,配送日,調整金額
A1,2027-01-02 10:00:00,見本,一郎,見本町1,a@example.com,見本,花子,600-0000,京都府,例示区2,花瓶,白,2000,2,4000,500,300,発送済み,2027-01-05,-100
A1,2027-01-02 10:00:00,見本,一郎,見本町1,a@example.com,見本,花子,600-0000,京都府,例示区2,ろうそく,,600,1,600,500,300,発送済み,2027-01-05,-100
A2,2027-01-02 10:00:00,見本,次郎,見本町3,,,,,,,ろうそく,,600,1,600,0,0,キャンセル,,
""".encode("cp932")  # noqa: E501

EXPECTED_ORDERS = {
    "Shopify": (
        SHOPIFY,
        [
            "#1|Recipient A|9 Lane|For-Delivery|31.00 GBP|1 Vase 20.00|2 Candle 5.00",
            "#2|Buyer B|2 Road|Cancelled|20.00 GBP|1 Vase 20.00",
            "#3|Buyer C|3 Road|Cancelled|25.00 GBP|1 Vase 20.00|1 Candle 5.00",
            "#4|Buyer D||Processing|50.00 GBP|1 Gift card 50.00",
            "#5|||Pending|5.00 GBP|1 Candle 5.00",
        ],
    ),
    "WooCommerce": (
        WOOCOMMERCE,
        ["1|Recipient A|9 Lane, City|Processing|32.50 USD|3 Candle 6.67", "2|Buyer B||Cancelled|12.50 USD"],
    ),
    "WooCommerce, packed items": (
        WOOCOMMERCE_PACKED,
        ["1|Buyer A|9 Lane|Pending|34.00 EUR|1 Vase 20.00|3 Candle 3.33"],
    ),
    "Etsy items": (
        ETSY_ITEMS,
        [
            "1|Recipient A|9 Lane, City|For-Delivery|32.50 USD|1 Vase (Colour:Blue) 20.00|2 Candle 5.00",
            "2|Buyer B|2 Road, City|Processing|7.00 USD|1 Candle 5.00",
        ],
    ),
    "Etsy orders": (
        ETSY_ORDERS,
        ["1|Recipient A|9 Lane, City|For-Delivery|33.10 USD", "2|Buyer B|2 Road, City|Cancelled|7.00 USD"],
    ),
    "Amazon": (
        AMAZON,
        [
            "111-1|Recipient A|9 Lane, City|Processing|24.50 USD|3 Candle 3.33|1 Vase 10.00",
            "222-2|Buyer B|2 Road, City|Processing|27.00 GBP|2 Vase 12.00",
        ],
    ),
    "Amazon, all orders": (
        AMAZON_ALL_ORDERS,
        ["1||City|For-Delivery|10.00 USD|2 Candle 5.00", "2||City|Cancelled|0.00 USD"],
    ),
    "Square": (
        SQUARE,
        [
            "1|Recipient A|9 Lane, City|For-Delivery|35.40 USD|1 Vase (Large) 20.00|2 Candle 5.00",
            "2|Buyer B||Cancelled|5.40 USD|1 Candle 5.00",
            "3|Buyer C||Delivered|5.40 USD|1 Candle 5.00",
        ],
    ),
    "BASE": (
        BASE,
        [
            "A1|見本 花子|600-0000 京都府 例示区2|For-Delivery|5300 JPY|2 花瓶 (白) 2000|1 ろうそく 600",
            "A2|見本 次郎||Cancelled|600 JPY|1 ろうそく 600",
        ],
    ),
}


def summarize_order(order):
    items = (f"{item.quantity} {item.product} {item.price}" for item in order.items)
    return "|".join([order.id, order.name, order.address, order.status, f"{order.total} {order.currency}", *items])


@pytest.mark.parametrize(("content", "expected"), EXPECTED_ORDERS.values(), ids=EXPECTED_ORDERS)
async def test_export_imports_without_mapping_and_round_trips(store, content, expected):
    await import_content(store, content)
    assert [summarize_order(order) async for order in iterate_orders(store)] == expected
    before, exported = await dump_orders(store), "".join([chunk async for chunk in export_csv(store)])
    for order in before:
        await store.delete_order(order["id"])
    await import_content(store, exported)
    assert await dump_orders(store) == before


async def test_etsy_orders_file_adds_totals_and_statuses_to_the_items(store):
    await import_content(store, ETSY_ITEMS)
    await import_content(store, ETSY_ORDERS)
    order = await store.get_order("1")
    assert (order.total, len(order.items), order.created) == (Decimal("33.10"), 2, datetime(2027, 1, 2, tzinfo=UTC))
    assert (await store.get_order("2")).status == "Cancelled"


async def test_email_and_delivery_date_are_imported(store):
    await import_content(store, BASE)
    (order,) = await store.find_orders("a@example.com")
    assert order.delivery_date == date(2027, 1, 5)


async def test_skipped_first_row_still_supplies_the_fields_of_its_order(store):
    result = await import_content(store, SHOPIFY, skip_products=["vase"])
    assert summarize_order(await store.get_order("3")) == "#3|Buyer C|3 Road|Cancelled|25.00 GBP|1 Candle 5.00"
    assert await store.get_order("2") is None
    assert "Skipped row 2, 4, 5." in result.notices
