"""The support desk: documents, products, orders and handoff, and the dialog policies that use them."""
